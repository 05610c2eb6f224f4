"""A reducer's state as JSON and plain arrays, which is what a snapshot or a pickle holds."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamred.engine.pages import reserve
from streamred.engine.scaling.stored import StoredSteering
from streamred.engine.silence import StoredSilence
from streamred.engine.storage.clock import StoredClock
from streamred.engine.storage.store import WINDOW_COLUMNS, Columns, FrozenRows
from streamred.engine.storage.values import rearranged
from streamred.model.arrays import Bytes
from streamred.model.errors import ConfigError
from streamred.model.results import Scale
from streamred.model.settings.reduct import Settings
from streamred.model.settings.stored import StoredSettings, check_format
from streamred.model.verdicts import Tenure

# Format 1, of release 0.1.0, has no number. Format 2 has a clock that the real time bounds, and
# remembers the ids that a window evicted.
FORMAT = 2
_SUBJECT = "The table's state"
_IDS_PER_LINE = 2048  # the encoder holds the GIL while it writes one


class IncompatibleSettingsError(ConfigError):
    """The new settings need an id or a time that some held objects lack."""


@dataclass(frozen=True)
class State:
    """The arrays are the slow part. Any thread may ask for them, at any later time."""

    meta: dict[str, Any]
    others: Callable[[], Columns]  # all but the objects' own columns
    rows: FrozenRows | None = None

    def arrays(self) -> Columns:
        return (packed(self.rows.take()) if self.rows else {}) | self.others()


class Meta(msgspec.Struct, frozen=True, kw_only=True):
    """All but the arrays. A field is never renamed, and a new one has a default for old state."""

    format: int = 1
    settings: dict[str, Any]  # a StoredSettings
    seen: int
    classes: list[str]  # by code; empty where no object has the class any more
    reduct: list[Any]
    announced: list[Any] | None
    predictions: dict[str, Any] | None
    unknown_deletions: int
    late_records: int = 0
    clock: StoredClock | None = None
    real_time: float | None = None
    scale: Scale | None = None  # these two only with `alpha: auto`
    steering: StoredSteering | None = None
    silence: StoredSilence = {}
    tenure: Tenure = msgspec.field(default_factory=Tenure)

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        check_format(_SUBJECT, stored.get("format", 1), FORMAT)
        return msgspec.convert(stored, cls)

    def live_settings(self) -> Settings:
        return StoredSettings.parse(self.settings, _SUBJECT).live()


def convert(meta: Meta, arrays: Columns, new: Settings) -> tuple[Meta, Columns]:
    """The state under other settings, with all that still holds. Its values may be left out."""
    old, arrays = meta.live_settings(), dict(arrays)
    _check_compatible(arrays, new)
    if arrays["values"].shape[1]:
        arrays["values"] = rearranged(arrays["values"], old.attributes, new.attributes)

    def similarity(settings: Settings, fitted: Scale | None) -> object:
        # A new attribute has no say: it is missing from every held object.
        used = set(settings.attributes) & set(old.attributes) - set(settings.exclude)
        scale = fitted or settings.stated_scale()
        return scale.alpha, settings.relation, {a: scale.radius.get(a, 0) for a in used}

    reduct, before = usable_reduct(meta.reduct, new), similarity(old, meta.scale)
    if replace(new, window=old.window, upsert=old.upsert) != old:
        meta = msgspec.structs.replace(meta, scale=None, steering=_choice_kept(meta, old, new))
    # Whether a silent attribute counts towards the positive region depends on the settings too.
    is_other = similarity(new, meta.scale) != before or bool(meta.tenure.silent)
    if is_other or set(reduct) != set(meta.reduct):
        del arrays["blockers"], arrays["confusers"]  # so every object looks for them again
    age, old_age = (settings.window and settings.window.age for settings in (new, old))
    # A clock that is set holds for any age. Otherwise the held objects' times will set it.
    if age != old_age and not (age and meta.clock and meta.clock.now is not None):
        meta = msgspec.structs.replace(meta, clock=None)
        arrays = {name: array for name, array in arrays.items() if name not in WINDOW_COLUMNS}
    settings = StoredSettings.of(new).json()
    return msgspec.structs.replace(meta, settings=settings, reduct=reduct, predictions=None), arrays


def _choice_kept(meta: Meta, old: Settings, new: Settings) -> StoredSteering | None:
    """What was chosen stays until a review finds better, unless the terms of the choice are new."""
    terms = attrgetter("alpha", "keep", "cost", "size", "hold_out")
    if not meta.steering or terms(new) != terms(old):
        return None
    usable = set(new.attributes) - set(new.exclude)
    chosen = [name for name in meta.steering.chosen if name in usable]
    return StoredSteering(chosen, focus=meta.steering.focus)


def usable_reduct(reduct: list[str], settings: Settings) -> list[str]:
    """With the attributes that the settings keep, and without those that they lack or exclude."""
    wanted = {*reduct, *settings.keep} - {*settings.exclude}
    return [name for name in settings.attributes if name in wanted]


def _check_compatible(arrays: Columns, new: Settings) -> None:
    if not len(arrays["labels"]):
        return
    remedy = "Leave the setting as it was."
    if new.upsert and ("ids" not in arrays or (arrays["ids"] == "").any()):
        raise IncompatibleSettingsError(f"upsert: some objects held have no id. {remedy}")
    if new.window and new.window.age and not np.isfinite(arrays.get("times", np.nan)).all():
        raise IncompatibleSettingsError(f"window.age: some objects held have no time. {remedy}")


def packed(arrays: Columns) -> Columns:
    """With the ids as lines of JSON, so that every array is one of numbers."""
    return arrays | {"ids": _pack(arrays["ids"])} if "ids" in arrays else arrays


def unpacked(arrays: Mapping[str, NDArray[Any]]) -> Columns:
    return {name: _unpack(array) if name == "ids" else array for name, array in arrays.items()}


def _pack(ids: NDArray[Any]) -> Bytes:
    """It encodes twice: a buffer that grew on the heap would leave holes of its own size there."""
    text, size = reserve((sum(map(len, _lines(ids))),), np.uint8), 0
    for line in _lines(ids):
        text.data[size : size + len(line)], size = line, size + len(line)
    return text


def _lines(ids: NDArray[Any]) -> Iterator[bytes]:
    for start in range(0, len(ids), _IDS_PER_LINE):
        some = ids[start : start + _IDS_PER_LINE].tolist()
        try:
            yield msgspec.json.encode(some) + b"\n"
        except UnicodeEncodeError:  # half a surrogate pair, which only the slower one can escape
            yield json.dumps(some, separators=(",", ":")).encode() + b"\n"


def _unpack(text: Bytes) -> NDArray[Any]:
    lines = (json.loads(line[0]) for line in re.finditer(rb".+", text.data))
    return np.fromiter(chain.from_iterable(lines), object)
