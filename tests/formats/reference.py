"""The rules for messages, one object at a time on the standard library's parser."""

import json
import math


class RejectedError(Exception):
    pass


class OddTextError(Exception):
    """Text with digits that is no plain number. It may be a range, which other tests cover."""


def _bound(value, released):
    if value is None:
        return None
    if not released and (value != value or str(value).strip() in ("", "-", "--", ".", "nan", "na")):
        return None
    if isinstance(value, str):
        if "_" in value or "nan" in value.lower():
            raise RejectedError
    elif type(value) not in (int, float):
        raise RejectedError
    try:
        bound = float(value)
    except (ValueError, OverflowError):
        is_odd = not released and isinstance(value, str) and any(map(str.isdigit, value))
        raise (OddTextError if is_odd else RejectedError) from None
    if not math.isfinite(bound):
        raise RejectedError
    return bound


def _interval(found, name, released):
    for lower, upper in ("_lo", "_hi"), ("_min", "_max"):
        pair = [found.get(name + lower), found.get(name + upper)]
        if pair != [None, None]:
            break
    else:
        pair = found.get(name) if isinstance(found.get(name), list) else [found.get(name)] * 2
    if len(pair) != 2:
        raise RejectedError
    lo, hi = (_bound(side, released) for side in pair)
    if lo is None or hi is None:
        return None
    if lo > hi:
        raise RejectedError
    return lo, hi


def _text(value, released):
    if value is None or isinstance(value, str):
        if any(0xD800 <= ord(letter) < 0xE000 for letter in value or ""):
            raise RejectedError
        return (value or "") if released else (value or "").strip().strip("\0")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and math.isfinite(value) and value == int(value):
        return str(int(value))
    if isinstance(value, float) and not (released or math.isinf(value)):
        return "" if math.isnan(value) else str(value)
    raise RejectedError


def _object(found, attributes, released):
    if not isinstance(found, dict) or not _text(found.get("decision"), released):
        raise RejectedError
    values = [_interval(found, name, released) for name in attributes]
    if 2 * values.count(None) > len(values):
        raise RejectedError
    return _text(found.get("id"), released), _text(found["decision"], released), values


def decode(messages, attributes, released=False):
    """The accepted (record, id, class, values), and the rejected (record, position)."""
    accepted, rejected = [], []
    for record, message in enumerate(messages):
        try:
            value = json.loads(message.decode())
        except ValueError:
            rejected.append((record, None))
            continue
        for position, found in enumerate(value) if isinstance(value, list) else [(None, value)]:
            try:
                accepted.append((record, *_object(found, attributes, released)))
            except RejectedError:
                rejected.append((record, position))
    return accepted, rejected


def values_of(group):
    """Each row as a list of (lo, hi) or None."""
    return [
        [
            None if math.isnan(lo) and math.isnan(hi) else (lo, hi)
            for lo, hi in zip(*row, strict=True)
        ]
        for row in zip(group.lo.tolist(), group.hi.tolist(), strict=True)
    ]


def objects_of(group, schema, texts):
    """Each row as a dict of its class and its values: text, a number, a pair or None."""
    return [
        {"class": str(label)}
        | {
            name: value and (texts[value[0]] if name in schema.categories else _short(value))
            for name, value in zip(schema.attributes, row, strict=True)
        }
        for label, row in zip(group.classes, values_of(group), strict=True)
    ]


def _short(bounds):
    return bounds[0] if bounds[0] == bounds[1] else bounds


def rows_of(table):
    return objects_of(table.group, table.layout.schema, table.texts)
