"""Dotted paths into a message that has been parsed, and why one may lead nowhere."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamred.formats.messages.values import abridged, load_json
from streamred.formats.validation import quoted

_SEARCHED_TOKENS = 5000  # of an object, for a hint; a longer one would be slow to reject
_LONGEST_PATH = 256  # that is followed further, since each field below it repeats it


def walk(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each field with its path, level by level. An object comes too, before what it holds."""
    level = [("", fields)]
    while level:
        found = [(path + name, value) for path, part in level for name, value in part.items()]
        yield from found
        inner = ((path, value) for path, value in found if isinstance(value, dict))
        level = [(f"{path}.", value) for path, value in inner if len(path) <= _LONGEST_PATH]


def by_path(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Every field. One whose own name has the dots wins over a nested one."""
    return dict(reversed([*walk(fields)]))


def hint(message: bytes, wanted: Sequence[str], roles: Sequence[str] = ()) -> str:
    """A sentence on why this object lacks one of `wanted`, or "". The `roles` are other fields.

    It depends on the object's shape alone, as the scanner defines that, and so can be reused.
    """
    present = by_path(load_json(abridged(message, _SEARCHED_TOKENS)))
    absent = [path for path in wanted if path not in present]
    if not absent:
        return ""
    used = {*wanted, *roles}
    spare = [path for path in present if path not in used and not isinstance(present[path], dict)]
    for likeness in _plain, _last_name:
        alike = {likeness(path): path for path in spare}  # the shallowest comes last
        for path in absent:
            if likeness(path) and (other := alike.get(likeness(path))):
                return f"There is {quoted(other)}, but no {path!r}."
    for path, value in present.items():
        if isinstance(value, str) and value.startswith(("{", "[{")):
            return f"{quoted(path)} holds JSON inside a string. Send it as an object."
    return ""


def _plain(path: str) -> str:
    return re.sub(r"[\W_]", "", path.casefold())


def _last_name(path: str) -> str:
    return _plain(path.rpartition(".")[2])
