"""Formats that declare their columns above the rows: ARFF, KEEL, RSES, Rseslib and Orange."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from streamred.formats.columns import Source
from streamred.formats.rows import Row
from streamred.model.errors import DataError

_ARFF_START = re.compile(r"(?i)(?:\s|%[^\n]*+)*+@(?:relation|attribute)\s")
_ARFF_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+(?:(['"])(.*?)(?<!\\)\1|([^\s{]+))\s*(.*)""")
_KEEL_ROLES = re.compile(r"(?i)\s*@(input|output)s?\s+(.*)")
_RSES_START = re.compile(r"(?i)(?:\s|%[^\n]*+)*+TABLE\s[^\n]*\n(?:\s|%[^\n]*+)*+ATTRIBUTES\s+\d")
_RSES_ATTRIBUTE = re.compile(r"""(?i)\s*(['"]?)(.+?)\1\s+(symbolic|numeric|string)\b""")
_RSESLIB_START = re.compile(r"(?:\s|#[^\n]*+)*+\\begin")
_WORDS = re.compile(r"""[^\s,"]+""")

_ORANGE_TYPES = {
    **dict.fromkeys(["c", "continuous", "n", "numeric"], "numeric"),
    **dict.fromkeys(["d", "discrete", "categorical"], "nominal"),
    **dict.fromkeys(["s", "string", "text"], "text"),
    **dict.fromkeys(["t", "time"], "time"),
    "": "",
}
_ORANGE_FLAGS = {f: name for name in ("class", "ignore", "meta", "weight") for f in (name, name[0])}
_ORANGE_PREFIX = re.compile(r"([cimw]?[CDST]|[CDST]?[cimw])#(.+)")


@dataclass
class Declaration:
    format: str
    missing: tuple[str, ...] = ()
    comment: str = ""  # what starts a line that is no row
    line: int = 0  # the rows start after it
    names: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)  # "nominal", "numeric", or another
    roles: list[str] = field(default_factory=list)  # "class", "" for an attribute, or another

    def add(self, name: str, kind: str, role: str = "") -> None:
        self.names.append(name)
        self.types.append(kind)
        self.roles.append(role)

    def applied_to(self, source: Source) -> Source:
        def places(values: list[str], wanted: str) -> list[int]:
            return [place for place, value in enumerate(values) if value == wanted]

        others = {at: role for at, role in enumerate(self.roles) if role not in ("", "class")}
        return replace(
            source,
            nominal=places(self.types, "nominal"),
            numeric=places(self.types, "numeric"),
            decisions=places(self.roles, "class"),
            left_out={at: f"the file declares it as {role}" for at, role in others.items()},
            missing=self.missing,
            comma_is_likely=False,
        )


def declaration_in(name: str, text: str) -> Declaration | None:
    """What the start of a file declares, in any of the formats that have a syntax for that."""
    for start, read in (_ARFF_START, _arff), (_RSES_START, _rses), (_RSESLIB_START, rseslib):
        if start.match(text):
            found = read(text.split("\n"))
            if not (found.names and found.line):
                raise DataError(
                    f"{name} starts as a file of {found.format} does, but it declares no columns "
                    "or lacks the line that ends them. Check that it is whole."
                )
            return found
    return None


def _arff(lines: Sequence[str]) -> Declaration:
    found, listed = Declaration("ARFF", ("<null>",), "%"), dict[str, set[str]]()
    for number, line in enumerate(lines, 1):
        if declared := _ARFF_ATTRIBUTE.match(line):
            is_numeric = declared[4].lower().startswith(("numeric", "real", "integer"))
            kind = "nominal" if declared[4].startswith("{") else "numeric" * is_numeric
            found.add(declared[3] or declared[2].replace("\\", ""), kind)
        elif roles := _KEEL_ROLES.match(line):
            listed[roles[1].lower()] = {
                part.strip(" \t'\"").lower() for part in roles[2].split(",")
            }
        elif line.strip().lower().startswith("@data"):
            found.line = number
            break
    if listed:
        found.format, names = "KEEL", [name.lower() for name in found.names]
        inputs = listed.get("input", {*names})
        outputs = listed.get("output") or {*names} - inputs
        found.roles = [
            "class" if n in outputs else "" if n in inputs else "no input" for n in names
        ]
    return found


def _rses(lines: Sequence[str]) -> Declaration:
    found = Declaration("RSES", ("MISSING", "NULL"), "%")
    for number, line in enumerate(lines, 1):
        if re.fullmatch(r"(?i)\s*OBJECTS\s+\d+\s*", line):
            found.line, found.roles[-1:] = number, ["class"]
            break
        if not re.match(r"\s*(%|TABLE\s)", line) and (declared := _RSES_ATTRIBUTE.match(line)):
            found.add(declared[2], "numeric" if declared[3].lower() == "numeric" else "nominal")
    return found


def rseslib(lines: Sequence[str]) -> Declaration:
    """From the start of a file, or from a file of its own. Keywords may be cut short."""
    found = Declaration("Rseslib", comment="#")
    for number, line in enumerate(lines, 1):
        name, *words = _WORDS.findall(line.partition("{")[0]) or ["#"]
        if name.startswith("\\end"):
            found.line = number
            break
        if name.lower() == "missing_value":
            found.missing += tuple(words)
        elif not name.startswith(("#", "\\")):
            keywords = "numeric", "nominal", "decision", "text", "skip"
            said = {k for k in keywords for word in words if k.startswith(word.lower())}
            kind = "numeric" if "numeric" in said else "nominal" * ("nominal" in said)
            role = "class" if "decision" in said else ""
            found.add(
                name, kind, "skipped" if "skip" in said else "text" if "text" in said else role
            )
    return found


def orange(rows: Sequence[Row]) -> Declaration | None:
    """Names, types and flags in three rows; or in one, as in `cD#fault`."""
    by_line = {line: [cell.strip() for cell in cells] for line, cells in rows[:3]}
    names = by_line.get(1, [])
    types, flags = ((by_line.get(at, []) + [""] * len(names))[: len(names)] for at in (2, 3))
    found = Declaration("Orange", ("~", ".", "NA", "nan"), line=3)
    prefixes = [_ORANGE_PREFIX.fullmatch(name) for name in names]
    if any(prefixes):
        found.line = 1
        names = [given[2] if given else name for given, name in zip(prefixes, names, strict=True)]
        marks = [given[1] if given else "" for given in prefixes]
        types = ["".join(filter(str.isupper, mark)).lower() for mark in marks]
        flags = ["".join(filter(str.islower, mark)) for mark in marks]
    elif not _are_orange_rows(types, flags):
        return None
    for name, kind, flag in zip(names, types, flags, strict=True):
        kind = _ORANGE_TYPES.get(kind, "nominal")  # or else it lists the values
        role = next((_ORANGE_FLAGS[word] for word in flag.split() if word in _ORANGE_FLAGS), "")
        found.add(name, kind, role or kind * (kind in ("text", "time")))
    return found


def _are_orange_rows(types: Sequence[str], flags: Sequence[str]) -> bool:
    """Data may be single letters too, but then no row of it is mostly empty."""
    words = [word for flag in flags for word in re.split(r"(?<!\\) ", flag) if word]
    if not all(kind in _ORANGE_TYPES or " " in kind for kind in types):
        return False
    if not all(word in _ORANGE_FLAGS or "=" in word for word in words):
        return False
    has_type = any(kind and kind in _ORANGE_TYPES for kind in types)
    return "class" in words or (has_type and "" in flags)
