"""Which columns are the class, the id and the attributes."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from streamred.formats.cells import Kind, Mark, tidy
from streamred.formats.columns import Chunk, Source, Use
from streamred.formats.inference.notices import notices, some
from streamred.formats.inference.pairing import Pair, find_pairs
from streamred.formats.inference.profiles import Profile, reversed_share
from streamred.formats.schema import Layout, ReadOptions
from streamred.formats.validation import quoted
from streamred.model.errors import DataError, UsageError, suggestion
from streamred.model.schema import DELETED, KEY, Schema
from streamred.model.settings import MAX_ATTRIBUTES

_ROW_NAMES = "", "Unnamed: 0"  # how R and pandas head a first column of row names


def _column_names(source: Source, notes: list[str]) -> list[str]:
    """A name of its own for every column."""
    names: dict[str, None] = {}
    written = [*map(tidy, source.names)]
    twice: dict[str, int] = {}
    for place, name in enumerate(written):
        if place == 0 and name in _ROW_NAMES and "id" not in map(str.lower, written):
            name = "id"
        unique = name = name or f"column{place + 1}"
        while unique in names:
            twice[name] = twice.get(name, 1) + 1
            unique = f"{name} ({twice[name]})"
        names[unique] = None
    if repeated := [name for name in twice if not _is_marker(name)]:
        notes.append(f"Several columns are named {some(repeated)}; the later ones are numbered.")
    return list(names)


def _is_marker(name: str) -> bool:
    return bool(re.fullmatch(r"\$[IC]( \(\d+\))?", name))  # RSDA's types of column


class Inference:
    """Surveys a table as far as its layout depends on it."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        if len(source.names) > 3 * MAX_ATTRIBUTES:
            count = len(source.names)
            raise DataError(f"{source.name} has {count:,} columns; {MAX_ATTRIBUTES:,} can be used.")
        self.source, self.options = source, options
        self._notes = list(source.notes)
        self.names = _column_names(source, self._notes)
        self.profiles = {name: Profile(at in source.nominal) for at, name in enumerate(self.names)}
        self._given_mark: Mark | None = {".": ".", ",": ","}.get(options.decimal)  # type: ignore[assignment,arg-type]
        self._pairs = self._find_pairs()
        self._survey()

    def _find(self, setting: str, name: str, known: Collection[str]) -> str:
        """The column that the user means, whatever its case."""
        if name in known:
            return name
        alike = [other for other in known if other.casefold() == tidy(name).casefold()]
        if len(alike) != 1:
            hint = suggestion(name, known)
            raise UsageError(f"{setting}: {self.source.name} has no column {name!r}. {hint}")
        return alike[0]

    def _role(self, setting: str, given: str | None) -> str | None:
        if given not in (None, KEY):
            return self._find(setting, str(given), self.profiles)
        alike = [name for name in self.names if name.lower() == setting]
        return setting if setting in alike else next(iter(alike), None)

    def _find_pairs(self) -> dict[str, Pair]:
        given = {
            name: Pair(name, *(self._find("interval", bound, self.profiles) for bound in bounds))
            for name, bounds in self.options.intervals.items()
        }
        options = self.options
        used = {options.decision, options.id, options.time, *options.categories}
        used.update(bound for pair in given.values() for bound in (pair.lower, pair.upper))
        found = find_pairs([name for name in self.names if name not in used])
        return {pair.name: pair for pair in found} | given

    def _survey(self) -> None:
        """The first rows settle a table of column pairs. Any other is read to its end first."""
        every: dict[int, Use] = dict.fromkeys(range(len(self.names)), ".")
        chunks = self.source.chunks(every)  # it sees `every` shrink as columns are settled
        rows, rejections = 0, []
        for chunk in chunks:
            rows += len(chunk.lines)
            rejections += chunk.rejections[:1]
            self._add(chunk, every)
            if rows and self._is_settled():
                break
        if not rows:
            cause = f" that can be read; {rejections[0]}" if rejections else " below its header."
            raise DataError(f"{self.source.name} has no rows{cause}")

    def _add(self, chunk: Chunk, uses: dict[int, Use]) -> None:
        for place, use in list(uses.items()) if len(chunk.lines) else ():
            profile = self.profiles[self.names[place]]
            profile.add(chunk.column(place, use), self.options.missing, self._given_mark)
            uses[place] = self._given_mark or profile.mark or "."
            if profile.is_settled:
                del uses[place]

    def _is_settled(self) -> bool:
        profiles, options = self.profiles, self.options
        marks_known = not self.source.comma_is_likely or any(p.mark for p in profiles.values())
        pairs = [pair for pair in self._pairs.values() if not self._flaw(pair)]
        intervals = {p.name for p in pairs} | {n for n, p in profiles.items() if p.is_interval}
        if options.attributes:
            return marks_known and {*options.attributes} <= intervals
        if not intervals:
            return False
        named = (
            name for name, written in zip(self.names, self.source.names, strict=True) if written
        )
        return marks_known and all(profiles[name].filled for name in named)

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
        # "year_of_min" and "year_of_max" need not be bounds, but "lo" and "hi" mean little else.
        allowed = 0.5 if pair.lower.lower().endswith("_lo") else 0.1
        if (share := reversed_share(lower, upper)) > allowed:
            return f"the lower exceeds the upper in {share:.0%} of the rows"
        return ""

    def mark(self, column: str) -> Mark:
        """The column's decimal mark: by its own numbers, else by the other columns'."""
        profile = self.profiles[column]
        if mark := self._given_mark or profile.mark:
            return mark
        if not self.source.comma_is_likely:
            return "."
        if mark := next(
            (p.mark for p in self.profiles.values() if p.mark and p.mostly_values), None
        ):
            return mark
        if "," in profile.ambiguous:
            raise DataError(
                f"{self.source.name}: {quoted(profile.ambiguous)} in column {column!r} may be a "
                "fraction or thousands. Name the decimal mark: --decimal , or --decimal ."
            )
        if profile.ambiguous:
            self._notes.append(
                f"{quoted(profile.ambiguous)} in {column!r} was read as a fraction. "
                "If points group thousands, use --decimal ,"
            )
        return "."

    def layout(self) -> tuple[Layout, dict[str, Mark]]:
        """The layout, and the decimal mark of each column of numbers in it."""
        options, profiles = self.options, self.profiles
        intervals = self._intervals()
        id_column = self._role("id", options.id)
        time = self._find("time", options.time, profiles) if options.time else None
        if options.upsert and id_column is None:
            raise UsageError(f"upsert: {self.source.name} has no column 'id'. Name one with `id`.")
        reserved = {id_column, time, DELETED if options.upsert else None}

        known = {name: pair.columns for name, pair in self._pairs.items()}
        known |= {name: (name,) for name in self.names} | intervals
        columns = {a: known[self._find("attributes", a, known)] for a in options.attributes}
        nominal = {self._find("categories", name, profiles) for name in options.categories}
        used = {column for bounds in (intervals | columns).values() for column in bounds}
        decision = self._role("decision", options.decision) or self._last(reserved | used)
        if (decision,) in columns.values():
            raise UsageError(f"attributes: {decision!r} is the class. Leave it out.")
        ignored = self._unusable(reserved | {decision}, nominal)
        if not options.attributes:
            barred = {decision, *reserved, *ignored}
            plain = (name for name in self.names if name not in barred)
            columns = {name: bounds for name, bounds in intervals.items() if bounds != (decision,)}
            columns = {name: bounds for name, bounds in columns.items() if bounds[0] not in nominal}
            others = [name for name in plain if not columns or name in nominal]
            columns |= {name: (name,) for name in others if name not in columns}
            place = {name: at for at, name in enumerate(self.names)}
            columns = dict(sorted(columns.items(), key=lambda item: place[item[1][0]]))

        categories = tuple(name for name in columns if self._is_category(name, columns, nominal))
        schema = Schema(
            tuple(columns),
            categories,
            decision,
            id_column,
            time,
            options.upsert,
            options.max_missing,
            options.exclude,
        )
        wide = (name for name in columns if len(columns[name]) == 2 or name in intervals)
        layout = Layout(
            self.source.name,
            self.source.format,
            schema,
            columns,
            tuple(name for name in wide if name not in categories),
        )
        numeric = (c for name, bounds in columns.items() if name not in categories for c in bounds)
        marks = {column: self.mark(column) for column in numeric}
        return self._explained(layout, ignored, reserved), marks

    def _intervals(self) -> dict[str, tuple[str, ...]]:
        intervals: dict[str, tuple[str, ...]] = {
            name: (name,) for name, profile in self.profiles.items() if profile.is_interval
        }
        for name, pair in self._pairs.items():
            if not (flaw := self._flaw(pair)):
                intervals.pop(pair.lower, None)
                intervals.pop(pair.upper, None)
                intervals[name] = pair.columns
            elif not self.options.attributes:
                self._notes.append(
                    f"{pair.lower!r} and {pair.upper!r} are no interval: {flaw}. "
                    "--interval NAME=LO,HI overrules this."
                )
        return intervals

    def _last(self, taken: Collection[str | None]) -> str:
        """The last column that can be the class."""
        written = dict(zip(self.names, self.source.names, strict=True))
        real = [
            n for n in self.names if (written[n] or self.profiles[n].filled) and not _is_marker(n)
        ]
        free = [name for name in real if name not in taken]
        if not free and written[self.names[0]] in _ROW_NAMES:
            self._notes.append(
                "There is no class column, so each row is a class of its own, and a reduct tells "
                "the rows apart. --decision names a class."
            )
            return self.names[0]
        if not free:
            raise DataError(
                f"{self.source.name} has no column left for the class. Add one named 'decision', "
                "or name one with --decision."
            )
        if free[-1] != real[-1]:
            self._notes.append(
                f"The last column cannot be the class, so {free[-1]!r} is. See --decision."
            )
        return free[-1]

    def _unusable(self, roles: Collection[str | None], nominal: Collection[str]) -> dict[str, str]:
        causes = {}
        for place, (name, profile) in enumerate(self.profiles.items()):
            if name in roles or name in nominal:
                continue
            if _is_marker(name):
                causes[name] = "a mark of the format"
            elif not profile.filled:
                causes[name] = "empty"
            elif place == 0 and self.source.names[0] in _ROW_NAMES:
                causes[name] = "row names"
            elif profile.is_name:
                causes[name] = "text whose values all differ"
        return causes

    def _is_category(
        self, name: str, columns: dict[str, tuple[str, ...]], nominal: Collection[str]
    ) -> bool:
        if len(columns[name]) == 2 or name in self.options.intervals:
            return False
        return columns[name][0] in nominal or self.profiles[columns[name][0]].is_category

    def _explained(
        self, layout: Layout, unusable: dict[str, str], reserved: Iterable[str | None]
    ) -> Layout:
        """The layout with what was left out, and what the user should know."""
        schema, options = layout.schema, self.options
        used = {
            schema.decision,
            *reserved,
            *(c for bounds in layout.columns.values() for c in bounds),
        }
        usual = "not in `attributes`" if options.attributes else "no interval; see --attributes"
        ignored = {
            name: unusable.get(name, usual)
            for name, written in zip(self.names, self.source.names, strict=True)
            if name not in used and (written or self.profiles[name].filled) and not _is_marker(name)
        }
        if not schema.attributes:
            causes = "; ".join(f"{name!r} is {cause}" for name, cause in list(ignored.items())[:3])
            raise DataError(
                f"{layout.source} has no attribute beside its class {schema.decision!r}"
                f"{f' ({causes})' if causes else ''}. Name some with --attributes."
            )
        if len(schema.attributes) > MAX_ATTRIBUTES:
            count = f"{len(schema.attributes):,} attributes, and the limit is {MAX_ATTRIBUTES:,}"
            raise DataError(f"{layout.source} has {count}. Choose some with --attributes.")
        widened = {*options.radius, *schema.exclude}
        points = [name for name in layout.numbers if name not in widened and not options.widen]
        continuous = (a for a in points if self.profiles[layout.columns[a][0]].is_continuous)
        layout = replace(layout, ignored=ignored, continuous=tuple(continuous))
        return replace(layout, notes=(*self._notes, *notices(layout, self.profiles, options)))
