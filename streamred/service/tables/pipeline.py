"""What happens to a group between its source and its sink: each stage, and then the reducer.

The same groups always give the same table, so a replay goes through the same stages.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

from numpy.typing import NDArray

from streamred.engine.reducer import Reducer
from streamred.engine.state import State
from streamred.model.errors import NewerReleaseError
from streamred.model.group import Group
from streamred.model.missing import why_rejected
from streamred.model.results import Change, Summary
from streamred.model.settings.reduct import MAX_CLASSES, Settings
from streamred.readings.aggregator import Counts
from streamred.service.tables.aggregation import Aggregation
from streamred.service.tables.categories import CategoryTexts
from streamred.service.tables.interfaces import Input, InputFormat, InputGroup

Arrays = Mapping[str, NDArray[Any]]


class Stateful(Protocol):
    """It may keep state from group to group, which snapshots then carry."""

    def state(self) -> State | None:
        """Quick to take, and unaffected by later groups."""

    def restore(self, meta: Mapping[str, Any], arrays: Arrays) -> None: ...


class Stage(Stateful, Protocol):
    def process(self, group: Input) -> Input: ...


class ClassLimit:
    """Rejects the objects whose classes are too many, so that one producer cannot stop a table."""

    def __init__(self, reducer: Reducer) -> None:
        self._reducer = reducer

    def process(self, group: Input) -> Input:
        objects = group.objects
        if not len(objects) or (rows := self._reducer.excess_classes(objects)) is None:
            return group
        if not (rows := rows & (objects.classes != "")).any():  # spans label such readings
            return group
        return group.reject(
            rows,
            "too_many_classes",
            f"its class is new, and the table holds the limit of {MAX_CLASSES:,}. "
            "Check that the decision is the class, not an id or a measurement.",
        )

    def state(self) -> None:
        return None

    def restore(self, meta: Mapping[str, Any], arrays: Arrays) -> None:
        pass


# In the order in which they run, before readings become objects.
# Snapshots store each stage's state under its name.
STAGES: dict[str, Callable[[Reducer], Stage]] = {"class_limit": ClassLimit}


@dataclass(frozen=True)
class Outcome:
    """What applying one group gave. It counts for nothing until it has been delivered."""

    started: float  # on the monotonic clock
    summary: Summary
    held_before: int
    accepted: int
    late: int
    unknown_deletions: int
    readings: Counts | None

    @property
    def changed(self) -> bool:
        return isinstance(self.summary, Change)


class Pipeline:
    def __init__(self, reducer: Reducer, form: InputFormat) -> None:
        self.reducer = reducer
        self.revision = 0  # rises as each change begins, so a sink can tell an undelivered one
        self.aggregation = Aggregation(reducer, form)
        self.categories = CategoryTexts(reducer, self.aggregation, form.schema)
        stages = {name: make(reducer) for name, make in STAGES.items()}
        self._schema = form.schema
        self._stages: dict[str, Stage] = stages | {"categories": self.categories}
        self._stateful: dict[str, Stateful] = {**self._stages, "readings": self.aggregation}

    @classmethod
    def new(cls, settings: Settings, form: InputFormat) -> Self:
        return cls(Reducer.from_settings(settings), form)

    @property
    def stage_bytes(self) -> int:
        """The memory that the stages need beside the reducer's."""
        return self.aggregation.nbytes + self.categories.nbytes

    def apply(self, group: Input) -> tuple[Input, Outcome]:
        """Returns the group as the stages have left it."""
        started, held, before = time.monotonic(), len(self.reducer), self._counts()
        group, objects = self._through_stages(group)
        summary = self.reducer.apply(objects, group.read_at) or self.reducer.summary()
        accepted, late, unknown = (a - b for a, b in zip(self._counts(), before, strict=True))
        readings = self.aggregation.counts()
        return group, Outcome(started, summary, held, accepted, late, unknown, readings)

    def replay(self, group: InputGroup) -> None:
        """Take in a group whose outcome is known, without proving a reduct."""
        group, objects = self._through_stages(group)
        self.reducer.replay(objects, group.read_at)

    def reconfigure(
        self,
        settings: Settings,
        form: InputFormat,
        now: float | None = None,
        *,
        replay: bool = False,
    ) -> Change | None:
        self.revision += 1
        change = None
        if settings != self.reducer.settings:
            change = self.reducer.reconfigure(settings, now, replay=replay)
        self._schema = form.schema
        self.aggregation.reconfigure(form)
        self.categories.reconfigure(form.schema)
        return change

    def state(self) -> State:
        """The reducer's state, with each stage's under that stage's name."""
        own = self.reducer.state()
        states = {name: s for name, stage in self._stateful.items() if (s := stage.state())}

        def others() -> dict[str, NDArray[Any]]:
            parts = ((name, state.arrays()) for name, state in states.items())
            return own.others() | {f"{n}/{key}": a for n, part in parts for key, a in part.items()}

        stages = {name: state.meta for name, state in states.items()}
        return State(own.meta | {"stages": stages} if stages else own.meta, others, own.rows)

    @classmethod
    def restore(cls, meta: Mapping[str, Any], arrays: Arrays, form: InputFormat) -> Self:
        reducer = Reducer.restore({k: v for k, v in meta.items() if k != "stages"}, arrays)
        pipeline = cls(reducer, form)
        for name, stage_meta in meta.get("stages", {}).items():
            if name not in pipeline._stateful:
                raise NewerReleaseError(
                    f"its snapshot has a stage from a later release, {name!r}. Upgrade streamred."
                )
            prefix = f"{name}/"
            own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            pipeline._stateful[name].restore(stage_meta, own)
        return pipeline

    def _through_stages(self, group: Input) -> tuple[Input, Group]:
        self.revision += 1
        for stage in self._stages.values():
            group = stage.process(group)
        return self.aggregation.process(self._screened(group))

    def _screened(self, group: Input) -> Input:
        """It comes last, since the reducer counts on getting all the objects that it lets pass."""
        limit = self._schema.max_missing
        if (
            self._schema.needs_screening
            and (rows := self.reducer.screen(group.objects, limit)) is not None
        ):
            return group.reject(rows, "too_many_missing", why_rejected(limit))
        return group

    def _counts(self) -> tuple[int, int, int]:
        return self.reducer.seen, self.reducer.late_records, self.reducer.unknown_deletions
