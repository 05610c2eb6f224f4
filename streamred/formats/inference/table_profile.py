"""What a table's columns are called and hold, and which pairs of them are intervals."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from streamred.formats.cells import MISSING_NUMBERS, MISSING_TEXTS, Kind, Mark, cell_text, tidy
from streamred.formats.columns import Chunk, Source, Use, unique_names
from streamred.formats.inference.notes import some
from streamred.formats.inference.pairing import Pair, find_pairs
from streamred.formats.inference.profiles import Profile, reversed_share
from streamred.formats.times import DateOrder, check_counts, date_order, needs_order
from streamred.formats.units import usual_unit
from streamred.formats.validation import quoted
from streamred.model.decoded import Rejection
from streamred.model.errors import DataError, UsageError, suggestion
from streamred.model.schema import TEXT_ID
from streamred.model.settings.reduct import MAX_ATTRIBUTES
from streamred.model.settings.table import ReadOptions

_ROW_NAMES = "", "Unnamed: 0"  # how R and pandas head a first column of row names
_DUMMIES = "they are dummies"


def _column_names(source: Source, has_row_names: bool, notes: list[str]) -> list[str]:
    written = [*map(tidy, source.names)]
    if has_row_names and "id" not in map(str.lower, written):
        written[0] = "id"
    names, twice = unique_names(written)
    if twice:
        notes.append(f"Several columns are named {some(twice)}; the later ones are numbered.")
    return names


def _as_declared(source: Source, names: list[str], options: ReadOptions) -> ReadOptions:
    """The options, with what the format declares wherever the user has said nothing."""
    if source.missing:
        options = replace(options, missing=(*options.missing, *source.missing))
    if options.decision or options.labels or not source.decisions:
        return options
    if len(classes := [names[place] for place in source.decisions]) > 1:
        raise DataError(
            f"{source.name} has the classes {some(classes)}. Choose one with --decision."
        )
    return replace(options, decision=classes[0])


class TableProfile:
    """Making one reads the table as far as its layout depends on it."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        if (count := len(source.names)) > 3 * MAX_ATTRIBUTES:  # two bounds each, and one to spare
            raise DataError(f"{source.name} has {count:,} columns; {MAX_ATTRIBUTES:,} can be used.")
        self.source, self.notes = source, list(source.notes)
        is_unnamed = any(tidy(name) in _ROW_NAMES for name in source.names[:1])
        self.has_row_names = is_unnamed and options.id != TEXT_ID
        self.names = _column_names(source, self.has_row_names, self.notes)
        self.options = _as_declared(source, self.names, options)
        self.profiles = {name: Profile() for name in self.names}
        self.profiles |= {self.names[place]: Profile("nominal") for place in source.nominal}
        self.profiles |= {self.names[place]: Profile("numeric") for place in source.numeric}
        self._given_mark = cast(Mark | None, options.decimal)
        # Those without a name in the header are often only the trace of a trailing separator.
        self.unnamed = {
            n for n, written in zip(self.names, source.names, strict=True) if not written
        }
        self.pairs = self._find_pairs()
        self._read(dict.fromkeys(self.names, self._given_mark))
        # "1.500" was taken for a fraction until the other columns showed their decimal commas.
        unsure = (name for name, own in self.profiles.items() if own.ambiguous and not own.mark)
        if self._usual_mark() == "," and not self._given_mark and (again := [*unsure]):
            self.profiles |= {name: Profile(self.profiles[name].declared) for name in again}
            self._read(dict.fromkeys(again, ","))

    def note(self, sentence: str) -> None:
        self.notes.append(sentence)

    def find(self, setting: str, name: str, known: Collection[str]) -> str:
        """The column that the user means, whatever its case."""
        if name in known:
            return name
        alike = [other for other in known if other.casefold() == tidy(name).casefold()]
        if len(alike) != 1:
            hint = suggestion(name, known)
            raise UsageError(f"{setting}: {self.source.name} has no column {name!r}. {hint}")
        return alike[0]

    def _find_pairs(self) -> dict[str, Pair]:
        given = {
            name: Pair(name, *(self.find("interval", bound, self.profiles) for bound in bounds))
            for name, bounds in self.options.intervals.items()
        }
        options = self.options
        used = {options.decision, options.id, options.time, *options.categories}
        used.update(bound for pair in given.values() for bound in (pair.lower, pair.upper))
        used.update(self.names[place] for place in self.source.left_out)
        found = find_pairs([name for name in self.names if name not in used])
        return {pair.name: pair for pair in found} | given

    def _read(self, marks: Mapping[str, Mark | None]) -> None:
        """The first rows settle a table of intervals alone. Any other is read to its end first."""
        every: dict[int, Use] = {at: "." for at, name in enumerate(self.names) if name in marks}
        chunks = self.source.chunks(every)  # it sees `every` shrink as columns are settled
        rows, rejections = 0, list[Rejection]()
        for chunk in chunks:
            rows += len(chunk.lines)
            rejections = rejections or chunk.rejections[:1]
            self._add(chunk, every, marks)
            if rows and self._is_settled():
                break
        if not rows:
            cause = f" that can be read; {rejections[0]}" if rejections else " below its header."
            raise DataError(f"{self.source.name} has no rows{cause}")

    def _add(self, chunk: Chunk, uses: dict[int, Use], marks: Mapping[str, Mark | None]) -> None:
        for place, use in list(uses.items()) if len(chunk.lines) else ():
            profile, mark = self.profiles[self.names[place]], marks[self.names[place]]
            profile.add(chunk.column(place, use), self.options.missing, mark)
            uses[place] = mark or profile.mark or "."
            if profile.is_settled:
                del uses[place]

    def _is_settled(self) -> bool:
        profiles, options = self.profiles, self.options
        marks_known = not self.source.comma_is_likely or any(p.mark for p in profiles.values())
        pairs = [pair for pair in self.pairs.values() if not self._flaw(pair)]
        intervals = {p.name for p in pairs} | {n for n, p in profiles.items() if p.is_interval}
        if options.attributes:
            return marks_known and {*options.attributes} <= intervals
        known = {options.id, options.time, *intervals, *(c for p in pairs for c in p.columns)}
        known |= {name for name in self.unnamed if not profiles[name].filled}
        plain = [name for name in self.names if name not in known and name.lower() != "id"]
        only_class = len(plain) < 2 and all(profiles[name].filled for name in plain)
        return marks_known and bool(intervals) and only_class

    def _flaw(self, pair: Pair) -> str:
        """Why two columns with the names of bounds are no interval."""
        lower, upper = self.profiles[pair.lower], self.profiles[pair.upper]
        if pair.name in self.options.intervals:
            return ""
        for bound in lower, upper:
            if not bound.mostly_values:
                return f"they hold text such as {quoted(bound.examples.get(Kind.TEXT, ''))}"
        if not lower.filled or not upper.filled:
            return "one of them is empty"
        if self._are_dummies(pair):
            return _DUMMIES
        # "year_of_min" and "year_of_max" need not be bounds, but "lo" and "hi" mean little else.
        allowed = 0.5 if pair.lower.lower().endswith("_lo") else 0.1
        if (share := reversed_share(lower, upper)) > allowed:
            return f"the lower exceeds the upper in {share:.0%} of the rows"
        return ""

    def _are_dummies(self, pair: Pair) -> bool:
        """As the one-hot "risk_low" and "risk_high". A switch's bounds are both 1 at times."""
        lower, upper = self.profiles[pair.lower], self.profiles[pair.upper]
        if not (lower.is_dummy and upper.is_dummy) or (lower.numbers + upper.numbers == 2).any():
            return False
        is_reversed = bool((lower.numbers > upper.numbers).any())
        return is_reversed or (lower.largest == 1 and not pair.lower.lower().endswith("_lo"))

    def date_order(self, column: str | None, window_seconds: float) -> DateOrder:
        """It also checks for counts that may be dates in some other unit."""
        if not column:
            return "day first"
        profile = self.profiles[column]
        order: DateOrder = "day first"
        if any(map(needs_order, profile.texts)):
            place = self.names.index(column)
            chunks = (chunk for chunk in self.source.chunks({}) if len(chunk.lines))
            every = (text for chunk in chunks for text in chunk.column(place, "labels").texts)
            order = date_order(every, self.source.name)
        ends = float(np.fmin.reduce(profile.numbers, initial=np.inf)), float(profile.largest)
        texts = map(cell_text, ends)
        if note := check_counts(self.source.name, column, texts, order, window_seconds):
            self.note(note)
        return order

    def missing_classes(self, column: str) -> frozenset[str]:
        numbered = column in self.profiles and not self.profiles[column].is_category
        return (MISSING_NUMBERS if numbered else MISSING_TEXTS).union(self.options.missing)

    def units(self, columns: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
        """The unit, or else "", of each column that the user has named as an interval's."""
        named = (c for name, own in columns.items() if name in self.options.intervals for c in own)
        return {c: usual_unit(self.profiles[c].texts, self.decimal_mark(c)) for c in named}

    def _usual_mark(self) -> Mark | None:
        marks = (p.mark for p in self.profiles.values() if p.mark and p.mostly_values)
        return next(marks, None) if self.source.comma_is_likely else None

    def decimal_mark(self, column: str) -> Mark:
        """The column's decimal mark: by its own numbers, else by the other columns'."""
        profile = self.profiles[column]
        if mark := self._given_mark or profile.mark:
            return mark
        if not self.source.comma_is_likely:
            return "."
        if mark := self._usual_mark():
            return mark
        if "," in profile.ambiguous:
            raise DataError(
                f"{self.source.name}: {quoted(profile.ambiguous)} in column {column!r} may be a "
                "fraction or thousands. Name the decimal mark: --decimal , or --decimal ."
            )
        if profile.ambiguous:
            self.note(
                f"{quoted(profile.ambiguous)} in {column!r} was read as a fraction. "
                "If points group thousands, use --decimal ,"
            )
        return "."

    def intervals(self) -> dict[str, tuple[str, ...]]:
        """The one or two columns of each."""
        intervals: dict[str, tuple[str, ...]] = {
            name: (name,) for name, profile in self.profiles.items() if profile.is_interval
        }
        for name, pair in self.pairs.items():
            if not (flaw := self._flaw(pair)):
                intervals.pop(pair.lower, None)
                intervals.pop(pair.upper, None)
                intervals[name] = pair.columns
            elif not self.options.attributes and flaw != _DUMMIES:
                self.note(
                    f"{pair.lower!r} and {pair.upper!r} are no interval: {flaw}. "
                    "--interval NAME=LO,HI overrules this."
                )
        return intervals
