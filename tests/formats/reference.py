"""The rules for messages, one object at a time on the standard library's parser."""

import json
import math


class RejectedError(Exception):
    pass


def _bound(value):
    if value is None:
        return None
    if isinstance(value, str):
        if "_" in value or "nan" in value.lower():
            raise RejectedError
    elif type(value) not in (int, float):
        raise RejectedError
    try:
        bound = float(value)
    except (ValueError, OverflowError):
        raise RejectedError from None
    if not math.isfinite(bound):
        raise RejectedError
    return bound


def _interval(found, name):
    for lower, upper in ("_lo", "_hi"), ("_min", "_max"):
        pair = [found.get(name + lower), found.get(name + upper)]
        if pair != [None, None]:
            break
    else:
        pair = found.get(name) if isinstance(found.get(name), list) else [found.get(name)] * 2
    if len(pair) != 2:
        raise RejectedError
    lo, hi = map(_bound, pair)
    if lo is None or hi is None:
        return None
    if lo > hi:
        raise RejectedError
    return lo, hi


def _text(value):
    if value is None or isinstance(value, str):
        if any(0xD800 <= ord(letter) < 0xE000 for letter in value or ""):
            raise RejectedError
        return value or ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and math.isfinite(value) and value == int(value):
        return str(int(value))
    raise RejectedError


def _object(found, attributes):
    if not isinstance(found, dict) or not _text(found.get("decision")):
        raise RejectedError
    values = [_interval(found, name) for name in attributes]
    if 2 * values.count(None) > len(values):
        raise RejectedError
    return _text(found.get("id")), _text(found["decision"]), values


def decode(messages, attributes):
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
                accepted.append((record, *_object(found, attributes)))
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
