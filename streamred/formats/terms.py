"""A message's remedy in the terms of whoever reads it.

The readers of files name options as the command line does: `--header 5`. Code that topics share
names settings as a configuration does: `max_missing`. Each interface rewords the other's.
"""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from streamred.model.errors import StreamredError
from streamred.model.settings.declarations import settings_of
from streamred.model.settings.readings import FLAT_NAMES
from streamred.model.settings.table import TableOptions
from streamred.model.settings.whole import WholeOptions

Wording = Callable[[str], str]

_NAMES = {*settings_of(TableOptions, "reduct", "columns", "file"), *FLAT_NAMES, "algorithm"}
_NAMES |= {*settings_of(WholeOptions)}
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""  # a user's text, which stays
_WORD = r"""(?:'[^']*'|"'"|[^\s'"])+"""  # as the shell reads it
_OPTION = re.compile(
    rf"{_QUOTED}|(?<![\w-])--(?:(?P<takes>missing|interval|sheet|name|value) (?P<text>{_WORD})"
    r"|(?P<name>[a-z]+(?:-[a-z]+)*)(?: (?P<value>\d+|[,.](?= |$)|W))?)"
)
_SETTING = re.compile(rf"{_QUOTED}|`(?P<name>\w+)`|^(?P<first>\w+)(?=: )")


def flag(name: str) -> str:
    """The option for a setting, which may be given by its place, as "readings.every"."""
    name = next((flat for flat, place in FLAT_NAMES.items() if place == name), name)
    return "--interval" if name == "intervals" else f"--{name.replace('_', '-')}"


def on_command_line(message: str) -> str:
    def option(found: re.Match[str]) -> str:
        name = found["name"] or found["first"]
        return flag(name) if name in _NAMES or name == "interval" else found[0]

    return _SETTING.sub(option, message)


def in_python(message: str) -> str:
    return _reworded(message, lambda name, value: name if value is None else f"{name}={value!r}")


def in_configuration(message: str) -> str:
    def entry(name: str, value: Any) -> str:
        place = FLAT_NAMES.get(name, name)
        return place if value is None else f"{place}: {json.dumps(value, ensure_ascii=False)}"

    return _reworded(message, entry)


@contextmanager
def worded(wording: Wording) -> Iterator[None]:
    """Reword the errors that pass through."""
    try:
        yield
    except StreamredError as error:
        error.args = (wording(str(error)),)
        raise


def _reworded(message: str, spell: Callable[[str, Any], str]) -> str:
    def setting(found: re.Match[str]) -> str:
        name = (found["takes"] or found["name"] or "").replace("-", "_")
        value: Any = shlex.split(found["text"])[0] if found["text"] else found["value"]
        if name == "interval":
            attribute, _, columns = (value or "").partition("=")
            bounds = columns.split(",") if columns else [attribute] * 2
            name, value = "intervals", value and {attribute: bounds}
        elif name == "missing" and value:
            value = [value]
        elif found["value"] and value.isdigit():
            value = int(value)
        elif value == "W":  # it stands for any width
            return f"`{spell(name, None)}` W"
        return f"`{spell(name, value)}`" if name in _NAMES else found[0]

    return _OPTION.sub(setting, message)
