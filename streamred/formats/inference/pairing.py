"""Pairs of columns whose names say that they bound one interval."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest

# The surest come first: in "temp_max_lo" it is "lo" that marks the bound.
_WORDS = (
    ("lo", "hi"),
    ("lower", "upper"),
    ("low", "high"),
    ("min", "max"),
    ("minimum", "maximum"),
    ("lowest", "highest"),
    ("minima", "maxima"),
    ("minimo", "maximo"),
    ("minimal", "maximal"),
    ("minimale", "maximale"),
)
_BOUNDS = {word: (rank, side) for rank, pair in enumerate(_WORDS) for side, word in enumerate(pair)}
_LETTERS = re.compile(r"[^\W\d_]+")
_HUMPS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^A-Z]+")
_GLUED = re.compile(r"min|max|low|high", re.IGNORECASE)  # as in "tmin" and "MAXTEMP"
_MEAN = re.compile(r"mean|average|avg|ave|median|media|mid(?:point|dle)?|mittel")


@dataclass(frozen=True)
class Pair:
    name: str
    lower: str
    upper: str

    @property
    def columns(self) -> tuple[str, ...]:
        """Both bounds can stand in one column."""
        return tuple(dict.fromkeys([self.lower, self.upper]))


def fold(text: str) -> str:
    """Without case, accents, spaces and the marks that join words."""
    return re.sub(r"[\u0300-\u036f\s_.,:()\[\]-]", "", unicodedata.normalize("NFKD", text)).lower()


def _is_bound_word(text: str) -> bool:
    return fold(text) in _BOUNDS


def is_statistic(text: str) -> bool:
    """Whether it is only a word such as "min" or "mean"."""
    return _is_bound_word(text) or bool(_MEAN.fullmatch(fold(text)))


def without_mean_word(name: str) -> list[str]:
    """What it may be the mean of, folded."""
    folded = fold(name)
    return [folded[: word.start()] + folded[word.end() :] for word in _MEAN.finditer(folded)]


def joined_names(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    """From two rows, such as "Heat" above "min" and "max", or the other way round."""
    rows, counts = [*zip_longest(upper, lower, fillvalue="")], Counter(lower)
    groups: Iterator[str] = accumulate((own for own, _ in rows), lambda last, own: own or last)
    names = []
    for (own, cell), group in zip(rows, groups, strict=True):
        is_part = counts[cell] > 1 or is_statistic(cell)
        names.append(f"{group}_{cell}" if is_part and group != cell != "" != group else cell or own)
    return names


def _bound_words(name: str) -> Iterator[tuple[bool, int, int]]:
    """Whether it is glued to other letters, and its span, for each word that names a bound."""
    for letters in _LETTERS.finditer(name):
        for word in {letters.span(), *(w.span() for w in _HUMPS.finditer(name, *letters.span()))}:
            if _is_bound_word(name[slice(*word)]):
                yield False, *word
    for glued in _GLUED.finditer(name):
        yield True, *glued.span()


def _without(name: str, start: int, end: int) -> str:
    before, after = name[:start], name[end:]
    if before[-1:] + after[:1] in ("()", "[]"):
        before, after = before[:-1], after[1:]
    if not after:
        return before.rstrip("_.- ")
    return before + (after.lstrip("_.- ") if not before[-1:].isalnum() else after)


def find_pairs(names: Sequence[str]) -> list[Pair]:
    """The pairs, in the order of their columns. No column is in two."""
    found = []
    for place, name in enumerate(names):
        for glued, start, end in _bound_words(name):
            rank, side = _BOUNDS[fold(name[start:end])]
            found.append((glued, rank, -start, place, side, _without(name, start, end), start))

    # Names that differ only in the word go first, so "T_lo" does not pair with "t_hi".
    pairs, free = {}, set(range(len(names)))
    for exact in True, False:
        waiting: defaultdict[object, list[tuple[int, str]]] = defaultdict(list)
        for glued, rank, _, place, side, rest, start in sorted(found):
            key = (glued, rest, rank, start) if exact else (glued, fold(rest))
            partners = [other for other in waiting[key, 1 - side] if place != other[0] in free]
            if place in free and partners:
                ends = [(place, rest), partners[0]]
                (lower, stem), (upper, _) = ends[::-1] if side else ends
                free -= {lower, upper}
                pairs[min(lower, upper)] = stem, names[lower], names[upper]
            waiting[key, side].append((place, rest))

    named: dict[str, Pair] = {}
    for _, (stem, low, high) in sorted(pairs.items()):
        name = stem if stem and stem not in named else f"{low}/{high}"
        named[name] = Pair(name, low, high)
    return list(named.values())
