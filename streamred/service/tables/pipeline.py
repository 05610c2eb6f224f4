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
from streamred.model.results import Change, Summary
from streamred.model.settings import MAX_CLASSES, Settings
from streamred.service.tables.interfaces import Input, InputGroup

Arrays = Mapping[str, NDArray[Any]]


class Stage(Protocol):
    """It may keep state from group to group, which snapshots then carry."""

    def process(self, group: Input) -> Input: ...

    def state(self) -> State | None:
        """Quick to take, and unaffected by later groups."""

    def restore(self, meta: Mapping[str, Any], arrays: Arrays) -> None: ...


class ClassLimit:
    """Rejects the objects whose classes are too many, so that one producer cannot stop a table."""

    def __init__(self, reducer: Reducer) -> None:
        self._reducer = reducer

    def process(self, group: Input) -> Input:
        if (rows := self._reducer.excess_classes(group.objects)) is None:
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


# In the order in which they run. Snapshots store each stage's state under its name.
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

    @property
    def changed(self) -> bool:
        return isinstance(self.summary, Change)


class Pipeline:
    def __init__(self, reducer: Reducer) -> None:
        self.reducer = reducer
        self.revision = 0  # rises as each change begins, so a sink can tell an undelivered one
        self._stages = {name: make(reducer) for name, make in STAGES.items()}

    @classmethod
    def new(cls, settings: Settings) -> Self:
        return cls(Reducer.from_settings(settings))

    def apply(self, group: Input) -> tuple[Input, Outcome]:
        """Returns the group as the stages have left it."""
        started, held, before = time.monotonic(), len(self.reducer), self._counts()
        group = self._through_stages(group)
        summary = self.reducer.apply(group.objects, group.read_at) or self.reducer.summary()
        counts = (now - then for now, then in zip(self._counts(), before, strict=True))
        return group, Outcome(started, summary, held, *counts)

    def replay(self, group: InputGroup) -> None:
        """Take in a group whose outcome is known, without proving a reduct."""
        group = self._through_stages(group)
        self.reducer.replay(group.objects, group.read_at)

    def reconfigure(self, settings: Settings, *, replay: bool = False) -> Change | None:
        self.revision += 1
        if settings == self.reducer.settings:
            return None
        return self.reducer.reconfigure(settings, replay=replay)

    def state(self) -> State:
        """The reducer's state, with each stage's under that stage's name."""
        own = self.reducer.state()
        states = {name: s for name, stage in self._stages.items() if (s := stage.state())}

        def arrays() -> dict[str, NDArray[Any]]:
            parts = ((name, state.arrays()) for name, state in states.items())
            return own.arrays() | {f"{n}/{key}": a for n, part in parts for key, a in part.items()}

        stages = {name: state.meta for name, state in states.items()}
        return State(own.meta | {"stages": stages} if stages else own.meta, arrays)

    @classmethod
    def restore(cls, meta: Mapping[str, Any], arrays: Arrays) -> Self:
        pipeline = cls(Reducer.restore({k: v for k, v in meta.items() if k != "stages"}, arrays))
        for name, stage_meta in meta.get("stages", {}).items():
            if name not in pipeline._stages:
                raise NewerReleaseError(
                    f"its snapshot has a stage from a later release, {name!r}. Upgrade streamred."
                )
            prefix = f"{name}/"
            own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            pipeline._stages[name].restore(stage_meta, own)
        return pipeline

    def _through_stages(self, group: Input) -> Input:
        self.revision += 1
        for stage in self._stages.values():
            group = stage.process(group)
        return group

    def _counts(self) -> tuple[int, int, int]:
        return self.reducer.seen, self.reducer.late_records, self.reducer.unknown_deletions
