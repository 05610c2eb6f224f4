"""What decides a table's reduct, apart from its objects."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from numbers import Real
from typing import Literal, get_args

from streamred.model.errors import ConfigError, suggestion

RelationName = Literal["jaccard", "dominance"]

MAX_ATTRIBUTES = 10_000
MAX_CLASSES = 10_000


def _check_number(setting: str, value: object, meaning: str = "a number") -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ConfigError(f"{setting}: {value!r} will not do. Give {meaning}.")


@dataclass(frozen=True)
class Window:
    """Which objects stay: the newest `objects`, those of the last `age` seconds, or both.

    With `per_class`, each class has a window of its own.
    """

    objects: int | None = None
    age: float | None = None
    per_class: bool = False

    def __post_init__(self) -> None:
        if self.objects is None and self.age is None:
            raise ConfigError("window: give `objects`, `age` or both.")
        if self.objects is not None:
            _check_number("window.objects", self.objects, "a count, or an `age` in seconds")
            if not 1 <= self.objects < inf:
                raise ConfigError(f"window.objects: {self.objects} holds nothing. Use 1 or more.")
            object.__setattr__(self, "objects", int(self.objects))  # it may be written 1e5
        if self.age is not None:
            _check_number("window.age", self.age, "a number of seconds")
        if self.age is not None and not 0 < self.age < inf:
            raise ConfigError(f"window.age: {self.age} holds nothing. Use a time above zero.")


@dataclass(frozen=True)
class Settings:
    """Checked on creation. A `ConfigError` starts with the name of the setting at fault."""

    attributes: tuple[str, ...]
    alpha: float = 0.8
    relation: RelationName = "jaccard"
    window: Window | None = None
    upsert: bool = False
    radius: Mapping[str, float] = field(default_factory=dict)
    tolerance: float = 0.0
    keep: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    cost: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.relation not in get_args(RelationName):
            hint = suggestion(str(self.relation), get_args(RelationName))
            raise ConfigError(f"relation: {self.relation!r} is unknown. {hint}")
        for setting, share in ("alpha", self.alpha), ("tolerance", self.tolerance):
            _check_number(setting, share)
            if not 0 <= share < 1:
                raise ConfigError(f"{setting}: {share} is out of range. Use 0 to just below 1.")
        self._check_names()
        for name, radius in self.radius.items():
            _check_number("radius", radius)
            if not 0 <= radius < inf:
                raise ConfigError(f"radius: {name!r} has {radius}. Use a finite number from 0.")
        for name, cost in self.cost.items():
            _check_number("cost", cost)
            if not 0 < cost < inf:
                raise ConfigError(f"cost: {name!r} has {cost}. Use a finite number above 0.")

    def column(self, setting: str, name: str) -> int:
        """The number of an attribute that `setting` names."""
        if name not in self.attributes:
            hint = suggestion(str(name), map(str, self.attributes))
            raise ConfigError(f"{setting}: {name!r} is not an attribute. {hint}")
        return self.attributes.index(name)

    def _check_names(self) -> None:
        if not 1 <= len(self.attributes) <= MAX_ATTRIBUTES:
            count = len(self.attributes)
            raise ConfigError(f"attributes: {count:,} given. Name 1 to {MAX_ATTRIBUTES:,}.")
        known = Counter(self.attributes)
        if twice := [name for name, count in known.items() if count > 1]:
            raise ConfigError(f"attributes: {twice[0]!r} is named twice. Name each once.")
        for setting in "radius", "keep", "exclude", "cost":
            for name in getattr(self, setting):
                self.column(setting, name)
        if both := [name for name in self.keep if name in self.exclude]:
            raise ConfigError(f"keep: {both[0]!r} is also excluded. Choose one of the two.")
        if len(set(self.exclude)) == len(known):
            raise ConfigError("exclude: no attribute is left. Exclude fewer.")
