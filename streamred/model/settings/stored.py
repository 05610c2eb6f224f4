"""Settings and schemas as journals, snapshots and pickles hold them.

These structs are the stored format, and the live classes are not. So a field here is never renamed
or removed. A new setting gets a field whose default is what releases without it did: old state then
keeps its meaning, whatever the live default becomes.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import msgspec

from streamred.model.errors import NewerReleaseError
from streamred.model.schema import Schema
from streamred.model.settings.inputs import Input
from streamred.model.settings.readings import Labels, Readings
from streamred.model.settings.reduct import Alpha, RelationName, Settings, Window


def check_format(subject: str, found: int, newest: int) -> None:
    if found > newest:
        raise NewerReleaseError(
            f"{subject} has format {found}, and this release reads up to {newest}. "
            "Upgrade streamred."
        )


class Stored(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    @classmethod
    def of(cls, live: Any) -> Self:
        """Raises if the live class has a field that this one lacks, so none is dropped."""
        return msgspec.convert(asdict(live), cls)

    @classmethod
    def parse(cls, stored: Mapping[str, Any], subject: str) -> Self:
        """From JSON's values. A field or a value that is unknown here is a later release's."""
        try:
            return msgspec.convert(stored, cls)
        except msgspec.ValidationError as error:
            raise NewerReleaseError(
                f"{subject} has a setting from a later release ({error}). Upgrade streamred."
            ) from None

    def json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


class StoredWindow(Stored, frozen=True):
    objects: int | None = None
    age: float | None = None
    per_class: bool = False


class StoredSettings(Stored, frozen=True):
    attributes: tuple[Any, ...]  # text, but the library also takes numbers as names
    alpha: Alpha = 0.8
    relation: RelationName = "jaccard"
    window: StoredWindow | None = None
    upsert: bool = False
    radius: dict[Any, float] = {}
    tolerance: float | None = 0.0
    keep: tuple[Any, ...] = ()
    exclude: tuple[Any, ...] = ()
    cost: dict[Any, float] = {}
    categories: tuple[Any, ...] = ()
    hold_out: str | None = None
    size: int | None = None

    def live(self) -> Settings:
        values = msgspec.structs.asdict(self)
        values["window"] = self.window and Window(**msgspec.structs.asdict(self.window))
        return Settings(**values)


class StoredReadings(Stored, frozen=True):
    every: float
    by: str | None = None
    grace: float | None = None
    name: str | None = None
    value: str | None = None

    def live(self) -> Readings:
        return Readings(**msgspec.structs.asdict(self))


class StoredInput(Stored, frozen=True):
    topic: str | None = None
    file: str | None = None


class StoredLabels(Stored, frozen=True):
    input: StoredInput | None = None
    by: str | None = None
    start: str | None = None
    end: str | None = None
    decision: str | None = None
    id: str | None = None
    default: str | None = None
    wait: float = 0.0

    def live(self) -> Labels:
        values = msgspec.structs.asdict(self)
        values["input"] = self.input and Input(**msgspec.structs.asdict(self.input))
        return Labels(**values)


class StoredSchema(Stored, frozen=True):
    attributes: tuple[str, ...]
    categories: tuple[str, ...] = ()
    decision: str = "decision"
    id: str | None = None
    time: str | None = None
    upsert: bool = False
    max_missing: float | None = 0.5
    exclude: tuple[str, ...] = ()
    paths: tuple[tuple[str, str], ...] = ()
    raw: bool = False
    sensor: str | None = None
    value: str | None = None
    counts_silent: bool = True
    verbatim: bool = True

    def live(self) -> Schema:
        return Schema(**msgspec.structs.asdict(self))
