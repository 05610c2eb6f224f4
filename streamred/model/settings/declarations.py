"""How a table's setting is declared: a dataclass field that also carries its check and its help.

    tolerance: float = setting(0.0, share, "reduct", "0..1", "Give up this share of ...")

The YAML loader, the commands' options, `init`, `Reducer`, `reduce` and the selector all read these
fields. A check takes the setting's name and what a user gave, and returns a plain Python value.
The settings themselves are in settings.py and options.py.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import MISSING, Field, field, fields
from math import inf
from numbers import Real
from typing import Any, Literal, TypeVar

from streamred.model.errors import ConfigError, UsageError, placed, suggestion

Check = Callable[[str, Any], Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# What a setting is about, which decides the interfaces that take it. The YAML takes all four.
# The commands on files, and `reduce`, have no "stream"; the selector has no "file" either.
Scope = Literal["reduct", "columns", "file", "stream"]


def setting(
    default: Any, check: Check, scope: Scope, metavar: str, help: str, detail: str = ""
) -> Any:
    """`init` writes `help` as a comment. `--help` adds `detail`, and shows the value as `metavar`.

    For a list, `metavar` is one of the forms that cli/options.py reads.
    """
    metadata = {"check": check, "scope": scope, "metavar": metavar, "help": help, "detail": detail}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def default_of(declared: Field[Any]) -> Any:
    return {} if declared.default is MISSING else declared.default


def settings_of(kind: Any, *scopes: Scope) -> dict[str, Field[Any]]:
    """The settings that a dataclass declares: all, or those of some scopes in their order."""
    as_in_signature = sorted(fields(kind), key=lambda f: f.kw_only is True)
    every = [f for f in as_in_signature if "check" in f.metadata]
    chosen = [f for scope in scopes for f in every if f.metadata["scope"] == scope]
    return {f.name: f for f in (chosen if scopes else every)}


def run_checks(options: Any, prefix: str = "") -> None:
    """For `__post_init__`. It leaves plain values in the fields, and the default for None."""
    for name, declared in settings_of(options).items():
        value, check = getattr(options, name), declared.metadata["check"]
        value = default_of(declared) if value is None else check(prefix + name, value)
        object.__setattr__(options, name, value)


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise UsageError(f"{name!r} is not an option here. {suggestion(name, known)}")


def with_keywords(settings: Mapping[str, Field[Any]]) -> Callable[[Function], Function]:
    """Spell out a function's `**settings` in its signature, for `help()` and scikit-learn."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=keyword_default(f))
            for name, f in settings.items()
            if name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        return function

    return decorate


def keyword_default(declared: Field[Any]) -> Any:
    """None stands for an empty collection, as is usual for an argument."""
    default = default_of(declared)
    return None if default in ((), {}) else default


# The checks


def plain(value: Any) -> Any:
    """Python's own number or text for one of numpy's."""
    return value.item() if hasattr(value, "item") else value


def text(name: str, value: Any) -> str:
    return str(value)


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ConfigError(f"{name}: {value!r} will not do. Give True or False.")
    return bool(value)


def one_of(*choices: str) -> Check:
    def check(name: str, value: Any) -> str:
        if value not in choices:
            raise ConfigError(f"{name}: {value!r} is unknown. {suggestion(str(value), choices)}")
        return str(value)

    return check


def number(holds: Callable[[Any], bool], allowed: str, kind: type = float) -> Check:
    """A number for which `holds` is true. `allowed` says which those are."""

    def check(name: str, value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise ConfigError(f"{name}: {value!r} will not do. Give a number: {allowed}.")
        if not holds(value):
            raise ConfigError(f"{name}: {value} is out of range. Use {allowed}.")
        return kind(value)

    return check


share = number(lambda value: 0 <= value < 1, "0 to just below 1")
non_negative = number(lambda value: 0 <= value < inf, "a finite number from 0")
positive = number(lambda value: 0 < value < inf, "a finite number above 0")


def names(name: str, value: Any) -> tuple[Any, ...]:
    """One name, or several. A number stays one, since a frame's columns may be numbered."""
    if not isinstance(value, Iterable):
        raise ConfigError(f"{name}: {value!r} will not do. Give a list of names.")
    return tuple(map(plain, [value] if isinstance(value, str) else value))


def distinct_names(name: str, value: Any) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(names(name, value)))


def texts(name: str, value: Any) -> tuple[str, ...]:
    return tuple(map(str, names(name, value)))


def section(kind: Any) -> Check:
    """A dataclass of settings, or its settings by name."""

    def check(name: str, value: Any) -> Any:
        if isinstance(value, kind):
            return value
        if not isinstance(value, Mapping):
            raise ConfigError(f"{name}: {value!r} will not do. Give its settings by name.")
        with placed(f"{name}: "):
            refuse_unknown(value, [part.name for part in fields(kind)])
        with placed(f"{name}."):
            return kind(**value)

    return check


def per_attribute(check_each: Check, form: str = "number") -> Check:
    def check(name: str, value: Any) -> dict[Any, Any]:
        if not hasattr(value, "items"):  # a pandas Series will do too
            raise ConfigError(f"{name}: {value!r} names no attribute. Give {{name: {form}}}.")
        return {plain(key): check_each(f"{name}: {key}", item) for key, item in value.items()}

    return check
