"""Which objects are valid. Messages and files of every format are checked here."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamred.model.arrays import Bools
from streamred.model.decoded import Reason
from streamred.model.group import Group
from streamred.model.labels import category_code
from streamred.model.missing import limit_of
from streamred.model.schema import MAX_TEXT_LENGTH, Schema

Fault = tuple[Reason, str]
Texts = NDArray[np.object_]

TEXT_RULE = f"Use text of up to {MAX_TEXT_LENGTH:,} characters, an integer or a boolean."
_LONGEST_MARK = 60  # characters of a text that may stand for a missing value
TIME_RULE = "Give ISO 8601 text, or seconds or milliseconds since 1970."


@dataclass
class Candidates:
    """Rows as they were found. A missing class or id is "", and a missing time NaN."""

    group: Group
    faults: dict[int, Fault] = field(default_factory=dict)  # rows that the format has refused
    unreadable: dict[tuple[int, int], object] = field(default_factory=dict)  # by row, attribute
    bad_times: dict[int, object] = field(default_factory=dict)  # as written, by row
    from_file: bool = False  # whose reader has more options than a topic's


def quoted(value: object) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    text = repr(value[:100] if isinstance(value, str | list) else value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def category_codes(labels: Sequence[str], texts: dict[float, str]) -> list[float]:
    """Each label's code. `texts` gains the way back."""
    codes = [*map(category_code, labels)]
    texts |= {code: label for code, label in zip(codes, labels, strict=True) if label}
    return codes


def validate(
    schema: Schema, found: Candidates, ignored: Bools | None = None
) -> tuple[Group, Bools, dict[int, Fault]]:
    """The valid rows, which rows they were, and the first fault of every other not `ignored`."""
    group, faults = found.group, dict(found.faults)
    adds = group.adds()
    _check_labels(schema, group, adds, faults)
    for row in () if group.times is None else np.flatnonzero(np.isnan(group.times) & adds).tolist():
        value = found.bad_times.get(row, "")
        cause = "is missing" if value == "" else f"is {quoted(value)}, which is no time"
        faults.setdefault(row, ("bad_time", f"{schema.time!r} {cause}. {TIME_RULE}"))
    for (row, column), value in found.unreadable.items():
        name = schema.attributes[column]
        if adds[row] and name not in schema.exclude:
            faults.setdefault(row, ("bad_value", _unreadable(schema, name, value, found)))
    group = _check_values(schema, group, adds, faults)
    valid = np.ones(len(group), bool) if ignored is None else ~ignored
    faults = {row: fault for row, fault in sorted(faults.items()) if valid[row]}
    valid[list(faults)] = False
    return group if valid.all() else group[valid], valid, faults


def _unreadable(schema: Schema, name: str, value: object, found: Candidates) -> str:
    if name in schema.categories:
        return f"category {name!r} is {quoted(value)}. {TEXT_RULE}"
    remedy = " If it is nominal, list it in `categories`." if isinstance(value, str) else ""
    if found.from_file and isinstance(value, str):
        remedy = _remedy_in_a_file(value.strip())
    return f"attribute {name!r} is {quoted(value)}, which is no number or interval.{remedy}"


def _remedy_in_a_file(text: str) -> str:
    if len(text) > _LONGEST_MARK or not text.isprintable():
        return ""
    if any(map(str.isdigit, text)) and not text[0].isalpha() and text[0] != "#":
        return " Write it as the column's other values are, and in their unit."
    return f" If it stands for a missing value, --missing {shlex.quote(text)} keeps the row."


def _check_labels(schema: Schema, group: Group, adds: Bools, faults: dict[int, Fault]) -> None:
    def refuse(rows: NDArray[Any], reason: Reason, message: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            faults.setdefault(row, (reason, message))

    # Each is looked at once first, since most are repeats and all are usually sound.
    classes = set(group.classes.tolist() if schema.decision else ())
    ids = [] if group.ids is None else group.ids.tolist()
    if "" in classes:
        refuse((group.classes == "") & adds, "no_class", f"it has no class in {schema.decision!r}.")
    if schema.raw and group.ids is not None and "" in ids:
        refuse(group.ids == "", "no_id", f"it has no key in {schema.id!r}, which `by` names.")
    if schema.upsert and (group.ids is None or "" in ids):
        nameless = np.ones(len(group), bool) if group.ids is None else group.ids == ""
        refuse(nameless, "no_id", f"it has no id in {schema.id!r}, and `upsert` needs one.")
    for role, texts, different in ("class", group.classes, classes), ("id", group.ids, ids):
        if texts is not None and max(map(len, different), default=0) > MAX_TEXT_LENGTH:
            long = np.array([len(text) > MAX_TEXT_LENGTH for text in texts])
            refuse(long, "too_large", f"its {role} is too long. {TEXT_RULE}")


def _check_values(schema: Schema, group: Group, adds: Bools, faults: dict[int, Fault]) -> Group:
    """Also leaves NaN in both bounds wherever a value is missing or of no use."""
    lo, hi = group.lo, group.hi
    sound = np.isfinite(lo) if lo is hi else (lo <= hi) & (lo > -np.inf) & (hi < np.inf)
    if sound.all():
        return group
    counted = np.array([name not in schema.exclude for name in schema.attributes])
    if group.sensors is not None:
        counted = counted[group.sensors, None]
    wrong = (np.isinf(lo) | np.isinf(hi) | (lo > hi)) & counted
    for row in np.flatnonzero(wrong.any(axis=1) & adds).tolist():
        column = int(wrong[row].argmax())
        name = schema.attributes[column if group.sensors is None else group.sensors[row]]
        low, high = lo[row, column], hi[row, column]
        if np.isinf(low) or np.isinf(high):
            remedy = "Leave out a value that is missing."
            faults.setdefault(row, ("not_finite", f"attribute {name!r} is not finite. {remedy}"))
        else:
            cause = f"attribute {name!r} is [{low}, {high}]: the lower bound exceeds the upper."
            faults.setdefault(row, ("reversed", cause))

    if not schema.raw:
        _check_missing(schema, ~sound & counted & adds[:, None], int(counted.sum()), faults)
    return replace(group, lo=np.where(sound, lo, np.nan), hi=np.where(sound, hi, np.nan))


def _check_missing(schema: Schema, absent: Bools, total: int, faults: dict[int, Fault]) -> None:
    """One message cannot show which sensors still arrive, so only an empty object fails here."""
    missing, total, limit = absent.sum(axis=1), max(total, 1), limit_of(schema.max_missing)
    refused = missing == total if schema.needs_screening else missing / total > limit
    for row in np.flatnonzero(refused).tolist():
        first = schema.attributes[int(absent[row].argmax())]
        cause = f"{missing[row]} of {total} attributes are missing, such as {first!r}"
        faults.setdefault(row, ("too_many_missing", f"{cause}; `max_missing` allows {limit:.0%}."))
