"""The settings that need all of a table's objects at once, so that no stream takes them."""

# ruff: noqa: RUF009 (`setting` makes a dataclass field)

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Any, Final, Literal

from streamred.model.errors import ConfigError
from streamred.model.settings.declarations import number, per_attribute, run_checks, setting

# A number's cuts, rising. An interval has a list for each bound, under "lo" and "hi".
AttributeCuts = list[float] | dict[str, list[float]]
Cuts = dict[str, AttributeCuts]

MDL: Final = "mdl"
Discretize = Literal["mdl"] | Cuts

_finite = number(isfinite, "a finite number")


def _rising(name: str, value: Any) -> list[float]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise ConfigError(f"{name}: {value!r} will not do. Give a list of cuts.")
    return sorted({_finite(name, cut) for cut in value})


def _attribute_cuts(name: str, value: Any) -> AttributeCuts:
    if isinstance(value, Mapping) and value.keys() == {"lo", "hi"}:
        return {side: _rising(name, value[side]) for side in ("lo", "hi")}
    return _rising(name, value)


def checked_cuts(name: str, value: Any) -> Cuts:
    cuts = per_attribute(_attribute_cuts, "[cut, ...]")(name, value)
    return {str(attribute): own for attribute, own in cuts.items()}


def _discretize(name: str, value: Any) -> Discretize:
    if not isinstance(value, str | PathLike | bool):
        return checked_cuts(
            name, value if isinstance(value, Mapping) else getattr(value, "cuts", value)
        )
    if str(value).lower() == MDL:
        return MDL
    remedy = "Give mdl, or a JSON file that has `cuts`, as `streamred discretize --json` prints."
    try:
        found = json.loads(Path(str(value)).read_bytes())
        return checked_cuts(name, found.get("reading", found)["cuts"])  # as in saved rules
    except OSError as error:
        raise ConfigError(f"{name}: {str(value)!r}: {error.strerror}. {remedy}") from None
    except ConfigError:
        raise
    except (ValueError, KeyError, AttributeError, TypeError, RecursionError):
        raise ConfigError(f"{name}: {str(value)!r} holds no cuts. {remedy}") from None


@dataclass(frozen=True)
class WholeOptions:
    """The commands on files and stored tables take these, and so do the library's functions."""

    discretize: Discretize | None = setting(
        None,
        _discretize,
        "columns",
        "mdl|FILE",
        "Cut numbers into ranges, which count as categories.",
        "mdl finds the cuts from the classes. A result's JSON gives its own.",
    )

    def __post_init__(self) -> None:
        run_checks(self)
