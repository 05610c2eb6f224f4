"""What decides a table's reduct, apart from its objects.

A new setting of the engine is a field of `ReductOptions`, and one of `StoredSettings`.
"""

# ruff: noqa: RUF009 (`setting` makes a dataclass field)

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from math import inf
from typing import Annotated, Any, Final, Literal, Self, get_args

from streamred.model.errors import ConfigError, suggestion
from streamred.model.results import Scale
from streamred.model.schema import Schema
from streamred.model.settings.declarations import (
    distinct_names,
    flag,
    names,
    non_negative,
    number,
    one_of,
    per_attribute,
    positive,
    refuse_unknown,
    run_checks,
    setting,
    settings_of,
    share,
    text,
)

RelationName = Literal["jaccard", "dominance"]
Seconds = Annotated[float, "seconds"]  # in YAML also 250ms, 30s, 5m, 12h or 7d

Alpha = float | Literal["auto"]

AUTO: Final = "auto"
EXACT_ALPHA = 0.8  # of an exact reduct, where the settings state none
MAX_ATTRIBUTES = 10_000
MAX_CLASSES = 10_000

_count = number(lambda value: 1 <= value < inf, "1 or more, or an `age` in seconds", int)
_age = number(lambda value: 0 < value < inf, "more than 0, in seconds")
_size = number(lambda value: value >= 1 and value % 1 == 0, "a whole number from 1", int)
_threshold = number(lambda value: 0 <= value < 1, "auto, or 0 to just below 1")


def alpha_of(typed: str) -> Any:
    """From text, as YAML and the command line have it. The setting's check judges the result."""
    try:
        return float(typed)
    except ValueError:
        return typed.lower()


def _alpha(name: str, value: Any) -> Any:
    return AUTO if isinstance(value, str) and value == AUTO else _threshold(name, value)


@dataclass(frozen=True)
class Window:
    """Which objects stay: the newest `objects`, those of the last `age` seconds, or both.

    With `per_class`, each class has a window of its own.
    """

    objects: int | None = setting(None, _count, "stream", "N", "Keep the newest so many.")
    age: Seconds | None = setting(None, _age, "stream", "TIME", "Keep those of the last so long.")
    per_class: bool = setting(False, flag, "stream", "", "Give each class a window of its own.")

    def __post_init__(self) -> None:
        if self.objects is None and self.age is None:
            raise ConfigError("window: give `objects`, `age` or both.")
        if 0 in (self.objects, self.age):
            raise ConfigError("window: 0 holds nothing. For no limit, leave the setting out.")
        run_checks(self, "window.")


def _window(name: str, value: Any) -> Window:
    """A window, its settings by name, or a number of objects."""
    if not isinstance(value, Mapping):
        return value if isinstance(value, Window) else Window(objects=value)
    known = [field.name for field in fields(Window)]
    if unknown := [str(key) for key in value if key not in known]:
        raise ConfigError(f"{name}: {unknown[0]!r} is unknown. {suggestion(unknown[0], known)}")
    return Window(**value)


@dataclass(frozen=True)
class CommonOptions:
    """The settings that both the engine and the readers need.

    Here and in each subclass, values are checked on creation, and None stands for the default.
    A `ConfigError` starts with the name of the setting at fault.
    """

    attributes: tuple[str, ...] = setting(
        (),
        names,
        "columns",
        "A,B",
        "The reduct is chosen from these.",
        "Default: every column but those that name rows, tell the time or restate an interval.",
    )
    _: KW_ONLY
    categories: tuple[str, ...] = setting(
        (),
        names,
        "columns",
        "A,B",
        "Those of them that are nominal.",
        "Columns of text always are.",
    )
    hold_out: str | None = setting(
        None,
        text,
        "columns",
        "NAME",
        "Names each object's run or machine, so that accuracy is measured on others.",
    )
    exclude: tuple[str, ...] = setting(
        (), distinct_names, "reduct", "A,B", "Never in the reduct.", "They count as absent."
    )
    radius: Mapping[str, float] = setting(
        {},
        per_attribute(non_negative),
        "reduct",
        "A=NUMBER",
        "Widen on both sides, in the attribute's own unit.",
        "With alpha auto, the others' are fitted.",
    )
    upsert: bool = setting(False, flag, "stream", "", "A repeated id replaces its object.")

    def __post_init__(self) -> None:
        run_checks(self)
        self.check_categories(self.categories)
        if self.hold_out is not None:  # it is stored as a category that no reduct may have
            self._include("categories", self.hold_out)
            self._include("exclude", self.hold_out)

    def _include(self, setting: str, name: str) -> None:
        if name not in getattr(self, setting):
            object.__setattr__(self, setting, (*getattr(self, setting), name))

    def check_categories(self, categories: Collection[str]) -> None:
        """A reader calls this again with the categories that it inferred."""
        if nominal := [name for name in self.radius if name in categories]:
            raise ConfigError(f"radius: {nominal[0]!r} is a category. Only numbers can widen.")


@dataclass(frozen=True)
class ReductOptions(CommonOptions):
    """The engine's settings, while the attributes may still have to be found in a file."""

    alpha: Alpha = setting(
        AUTO,
        _alpha,
        "reduct",
        "auto|0..1",
        "auto chooses what predicts, and fits the scale. A threshold gives an exact reduct.",
    )
    size: int | None = setting(None, _size, "reduct", "K", "Choose at most so many attributes.")
    relation: RelationName = setting(
        "jaccard",
        one_of(*get_args(RelationName)),
        "reduct",
        "NAME",
        "When two intervals count as similar.",
        "Use jaccard or dominance.",
    )
    tolerance: float | None = setting(
        None,
        share,
        "reduct",
        "0..1",
        "Give up this share of the positive region for a shorter reduct.",
        "Default: fitted with alpha auto, else 0.",
    )
    keep: tuple[str, ...] = setting((), distinct_names, "reduct", "A,B", "Always in the reduct.")
    cost: Mapping[str, float] = setting(
        {},
        per_attribute(positive),
        "reduct",
        "A=NUMBER",
        "Prefer cheap attributes; the others cost 1.",
    )
    window: Window | None = setting(None, _window, "stream", "", "Hold only the newest objects.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if both := [name for name in self.keep if name in self.exclude]:
            raise ConfigError(f"keep: {both[0]!r} is also excluded. Choose one of the two.")
        if self.size is not None and self.alpha != AUTO:
            raise ConfigError("size: an exact reduct cannot be limited. Use alpha auto.")
        if self.size is not None and self.size < len(set(self.keep)):
            raise ConfigError(f"size: `keep` alone names more than {self.size}. Allow more.")

    def settings(self, schema: Schema, widening: Mapping[str, float] | None = None) -> "Settings":
        """The engine's settings for the attributes that a reader has found.

        `widening` has the radii that `widen` came to. They add to those that are stated.
        """
        added = {name: self.radius.get(name, 0) + r for name, r in (widening or {}).items()}
        values = {name: getattr(self, name) for name in settings_of(Settings)}
        values.update(attributes=schema.attributes, categories=schema.categories)
        values.update(radius={**self.radius, **added})
        return Settings(**values)

    def stated_scale(self) -> Scale:
        """The scale of an exact reduct: what the settings state, with nothing fitted."""
        alpha = EXACT_ALPHA if self.alpha == AUTO else self.alpha
        return Scale(alpha, dict(self.radius), self.tolerance or 0.0)


@dataclass(frozen=True)
class Settings(ReductOptions):
    """The engine's settings for known attributes."""

    @classmethod
    def of(cls, attributes: Iterable[Any], **given: Any) -> Self:
        """From a library user's arguments, such as `keep="heat"` or `window=1000`."""
        refuse_unknown(given, settings_of(cls))
        return cls(names("attributes", attributes), **given)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha != AUTO and self.tolerance is None:
            object.__setattr__(self, "tolerance", 0.0)
        if not 1 <= len(self.attributes) <= MAX_ATTRIBUTES:
            count = len(self.attributes)
            raise ConfigError(f"attributes: {count:,} given. Name 1 to {MAX_ATTRIBUTES:,}.")
        known = Counter(self.attributes)
        if twice := [name for name, count in known.items() if count > 1]:
            raise ConfigError(f"attributes: {twice[0]!r} is named twice. Name each once.")
        if self.hold_out is not None:
            self.column("hold_out", self.hold_out)
        for naming in "categories", "radius", "keep", "exclude", "cost":
            for name in getattr(self, naming):
                self.column(naming, name)
        if len(set(self.exclude)) == len(known):
            raise ConfigError("exclude: no attribute is left. Exclude fewer.")

    def column(self, setting: str, name: str) -> int:
        """The number of an attribute that `setting` names."""
        if name not in self.attributes:
            hint = suggestion(str(name), map(str, self.attributes))
            raise ConfigError(f"{setting}: {name!r} is not an attribute. {hint}")
        return self.attributes.index(name)
