"""A reducer's state as JSON and plain arrays, which is what a snapshot holds."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from streamred.engine.repair import moved
from streamred.engine.storage.store import GROUP_COLUMNS, NOBODY, Columns, Store, renumbering
from streamred.model.arrays import Bytes, Ints
from streamred.model.errors import ConfigError
from streamred.model.settings import Settings, Window

_CHANGING = ("alive", "blockers", "confusers", "stamps")
_IDS_PER_LINE = 16384  # json holds the GIL while it writes one


class IncompatibleSettingsError(ConfigError):
    """The new settings need an id or a time that some held objects lack."""


@dataclass(frozen=True)
class State:
    meta: dict[str, Any]
    arrays: Callable[[], Columns]  # the slow part, safe on any thread at any later time


def settings_to_json(settings: Settings) -> dict[str, Any]:
    return asdict(settings) | {"radius": dict(settings.radius), "cost": dict(settings.cost)}


def settings_from_json(stored: Mapping[str, Any]) -> Settings:
    names = {key: tuple(stored[key]) for key in ("attributes", "keep", "exclude")}
    window = stored["window"] and Window(**stored["window"])
    return Settings(**{**stored, **names, "window": window})


def freeze(store: Store, pending: Ints, pairs: Ints, others: Columns) -> Callable[[], Columns]:
    """Pin the living rows as they are now, at the cost of copying the small columns."""
    columns = {name: column[: store.size] for name, column in store.columns.items()}
    columns |= {name: columns[name].copy() for name in _CHANGING if name in columns}

    def arrays() -> Columns:
        alive = columns["alive"]
        rows, renumbered = slice(None) if alive.all() else alive, renumbering(alive)
        saved = {name: column[rows] for name, column in columns.items() if name != "alive"}
        saved |= {name: renumbered[saved[name]] for name in ("blockers", "confusers")}
        if "ids" in saved:
            saved["ids"] = _pack(saved["ids"])
        return (
            saved
            | others
            | {"pending": renumbered[pending[alive[pending]]], "pairs": moved(pairs, renumbered)}
        )

    return arrays


def thaw(arrays: Mapping[str, NDArray[Any]]) -> Columns:
    """The store's columns. It takes the arrays over, where they can be written."""
    names = ("values", "labels", "numbers", "blockers", "confusers", "stamps", *GROUP_COLUMNS)
    columns = {n: np.require(arrays[n], None, ["C", "A", "W"]) for n in names if n in arrays}
    if "ids" in columns:
        columns["ids"] = _unpack(columns["ids"])
    return columns | {"alive": np.ones(len(columns["labels"]), np.bool_)}


def convert(meta: dict[str, Any], arrays: Columns, new: Settings) -> None:
    """Rewrite a state for other settings, keeping all that still holds."""
    old, size = settings_from_json(meta["settings"]), len(arrays["labels"])
    _check_servable(arrays, new)
    if new.attributes != old.attributes:
        values = np.full((size, len(new.attributes), 2), np.nan)
        for column, name in enumerate(new.attributes):
            if name in old.attributes:
                values[:, column] = arrays["values"][:, old.attributes.index(name)]
        arrays["values"] = values

    def similarity(settings: Settings) -> object:
        # A new attribute has no say: it is missing from every held object.
        used = set(settings.attributes) & set(old.attributes) - set(settings.exclude)
        return settings.alpha, settings.relation, {a: settings.radius.get(a, 0) for a in used}

    reduct = {*meta["reduct"], *new.keep} & set(new.attributes) - set(new.exclude)
    if similarity(new) != similarity(old) or reduct != set(meta["reduct"]):
        arrays["blockers"], arrays["confusers"] = np.full((2, size), NOBODY, np.int32)
        arrays["pending"] = np.arange(size, dtype=np.int32)
    if (new.window and new.window.age) != (old.window and old.window.age):
        meta["clock"] = None
    meta |= {"settings": settings_to_json(new), "reduct": sorted(reduct), "predictions": None}


def _check_servable(arrays: Columns, new: Settings) -> None:
    if not len(arrays["labels"]):
        return
    remedy = "Leave the setting as it was."
    if new.upsert and ("ids" not in arrays or (_unpack(arrays["ids"]) == "").any()):
        raise IncompatibleSettingsError(f"upsert: some objects held have no id. {remedy}")
    if new.window and new.window.age and np.isnan(arrays.get("times", np.nan)).any():
        raise IncompatibleSettingsError(f"window.age: some objects held have no time. {remedy}")


def _pack(ids: NDArray[Any]) -> Bytes:
    starts = range(0, len(ids), _IDS_PER_LINE)
    lines = (json.dumps(ids[s : s + _IDS_PER_LINE].tolist(), separators=(",", ":")) for s in starts)
    return np.frombuffer("\n".join(lines).encode(), np.uint8)


def _unpack(packed: Bytes) -> NDArray[Any]:
    lines = packed.tobytes().splitlines()
    return np.array([name for line in lines for name in json.loads(line)], StringDType())
