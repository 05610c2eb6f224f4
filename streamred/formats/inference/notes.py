"""Notes on what was read by the rules, and yet may not be what the user means."""

import shlex
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise

from streamred.formats.cells import MISSING_TEXTS, Kind, read_label
from streamred.formats.inference.profiles import Profile
from streamred.formats.schema import Layout
from streamred.formats.units import read_range, unit_of
from streamred.formats.validation import quoted
from streamred.model.settings.reduct import AUTO, ReductOptions
from streamred.model.settings.table import ReadOptions

OWN_CLASSES = (
    "There is no class column, so each row is a class of its own, and a reduct tells the rows "
    "apart. --decision names a class."
)
_CLASS_NAMES = {"class", "label", "target", "fault"}
_LIKELY_MISSING = "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL"


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(map(quoted, names[:3])) + more


def notes_on(
    layout: Layout, profiles: Mapping[str, Profile], options: ReadOptions, has_column: bool
) -> Iterator[str]:
    """`has_column` is false where the classes came apart from the table."""
    schema = layout.schema
    if (
        schema.decision and schema.decision != schema.id
    ):  # readings may have their classes in a log of spans instead
        yield from _about_class(schema.decision, profiles, options, has_column)
    labels = {name: profiles[layout.columns[name][0]] for name in schema.categories}
    yield from _about_categories(labels)
    if schema.decision and profiles[schema.decision].is_category:
        labels[schema.decision] = profiles[schema.decision]
    yield from _about_spelling(labels, options)

    left_out = [] if options.attributes else [name for name in layout.ignored if name in profiles]
    considered = labels | {name: profiles[name] for name in left_out if profiles[name].is_name}
    considered.pop(schema.decision, None)
    yield from _about_units(considered)

    numbers = layout.numbers
    if layout.continuous and isinstance(options, ReductOptions) and options.alpha != AUTO:
        yield (
            f"Continuous numbers with no width: {some(layout.continuous)}. Such values are similar "
            "only when equal, so almost any such column is an exact reduct. Leave out --alpha and "
            "--algorithm to have widths fitted, or give some with --widen W (v ± W·σ; try 0.5). "
            "If pairs of them are bounds, use --interval NAME=LO,HI for each."
        )
    if not layout.intervals and not options.attributes:
        yield from _about_unpaired(numbers, profiles)
    if options.widen and not numbers:
        yield "--widen changed nothing: no attribute is a plain number. See --attributes."


def _about_class(
    name: str, profiles: Mapping[str, Profile], options: ReadOptions, has_column: bool
) -> Iterator[str]:
    profile = profiles[name]
    if options.decision is None and name.lower() not in {"decision", *_CLASS_NAMES}:
        for other in profiles:
            if other.lower() in _CLASS_NAMES:
                yield f"The class is the last column, {name!r}. For {other!r}, use --decision."
    is_name = profile.is_name and profile.filled > 4  # fewer rows differ by chance
    is_varied = is_name or (not profile.is_category and profile.is_continuous)
    if is_varied and not has_column:
        yield (
            "The classes (y) look continuous: they have many different values, and each is a "
            "class of its own. Bin them first, as pandas.qcut does."
        )
    elif is_varied:
        yield (
            f"The class {name!r} has many different values, and each is a class of its own. "
            "If it is a measurement or a name, choose another with --decision."
        )


def _about_categories(categories: Mapping[str, Profile]) -> Iterator[str]:
    inferred = {name: p for name, p in categories.items() if not p.declared}
    if dashed := [name for name, p in inferred.items() if 2 * p.counts[Kind.DASHED] > p.filled]:
        example = quoted(inferred[dashed[0]].examples[Kind.DASHED])
        yield (
            f"Values such as {example} were read as categories in {some(dashed)}. "
            "If they are ranges, use --interval NAME for each."
        )
    if coded := [name for name, p in inferred.items() if p.has_codes]:
        first = inferred[coded[0]]
        example = " and ".join(map(quoted, first.twins or [first.too_long]))
        yield f"Codes such as {example} make categories of {some(coded)}, so that none are merged."
    if mixed := [name for name, p in inferred.items() if p.mostly_values and p.counts[Kind.TEXT]]:
        text = inferred[mixed[0]].examples[Kind.TEXT].strip()
        remedy = f" If it stands for a missing value, --missing {shlex.quote(text[:60])} says so."
        example = f"Text such as {quoted(text)} among the numbers"
        yield f"{example} makes categories of {some(mixed)}.{remedy}"


def _about_units(columns: Mapping[str, Profile]) -> Iterator[str]:
    measured = {}
    for name, profile in columns.items():
        texts = (
            sorted(profile.texts)[:100]
            if profile.counts[Kind.TEXT] and not profile.declared
            else []
        )
        read = {text: read_range(text, profile.mark or ".", unit_of(text)) for text in texts}
        if texts and all(read.values()):
            ranges = [text for text, ends in read.items() if ends and ends[0] < ends[1]]
            if 2 * len(ranges) > len(texts) or len(texts) > 10:
                measured[name] = (ranges or texts)[0]
    if measured:
        name, example = next(iter(measured.items()))
        yield (
            f"Values such as {quoted(example)} in {some([*measured])} count as text. To read them "
            f"as numbers or ranges, use --interval {shlex.quote(name)} and the same for any other."
        )


def _about_spelling(labels: Mapping[str, Profile], options: ReadOptions) -> Iterator[str]:
    missing = {}
    for name, profile in labels.items():
        for text in _LIKELY_MISSING:
            if text in profile.missing and text not in options.missing:
                missing[name] = text
        spellings: dict[str, str] = {}
        for text in sorted({read_label(text, MISSING_TEXTS) for text in profile.texts}):
            folded = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
            if len(folded) > 1 and spellings.setdefault(folded, text) != text:
                both = f"{quoted(spellings[folded])} and {quoted(text)}"
                yield f"{both} in {name!r} count as different values. If not, spell them alike."
                break
    if missing:
        text = next(iter(missing.values()))
        yield f"{text!r} counts as a value in {some([*missing])}. If not, --missing {text} says so."


def _about_unpaired(numbers: Sequence[str], profiles: Mapping[str, Profile]) -> Iterator[str]:
    """Neighbours of which one never exceeds the other may be bounds under unknown names."""
    for at, (first, second) in enumerate(pairwise(numbers)):
        if first not in profiles or second not in profiles or not _differ_by_one(first, second):
            continue
        others = chain(numbers[max(at - 1, 0) : at + 3], numbers)  # the likeliest first
        if any(_differ_by_one(first, n) and _differ_by_one(second, n) for n in others):
            continue  # a numbered series, such as x10, x11, x12
        for lower, upper in (first, second), (second, first):
            low, high = profiles[lower].numbers, profiles[upper].numbers
            if profiles[lower].distinct > 4 and (low < high).any() and not (low > high).any():
                option = shlex.quote(f"NAME={lower},{upper}")
                yield (
                    f"No intervals were found. If {lower!r} and {upper!r} bound one, use "
                    f"--interval {option} and the same for each other pair."
                )
                return


def _differ_by_one(first: str, second: str) -> bool:
    """Whether the names are alike but for one character in one place, as in "size1", "size2"."""
    differences = sum(a != b for a, b in zip(first, second, strict=False))
    return len(first) == len(second) > 2 and differences == 1
