"""Why a version came, in the sentences that `demo`, `watch`, `explain` and the page share.

They are plain text, which each caller escapes for its own medium. `noun` stands for objects.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from streamred.model.results import Cause, Evidence, Status
from streamred.model.verdicts import Value
from streamred.report import wording

WHY_EMPTY: Mapping[Status, str] = {
    "one_class": "(only one class so far)",
    "no_positive_region": "(no positive region)",
    "ok": "(empty)",
}
_CAUSES: Mapping[Cause | None, str] = {
    "objects": "New {noun} came.",
    "window": "Old {noun} left the window.",
    "correction": "Some {noun} were corrected or deleted.",
    "settings": "The table's settings changed.",
    "review": "A review found a better reduct.",
    "silence": "{silent} stopped arriving.",
    "reset": "The table was reset, and began again.",
    None: "Its cause was not recorded.",  # as by release 0.1.0
}


class Version(Protocol):
    """The fields of an event that say why it came."""

    @property
    def version(self) -> int: ...
    @property
    def cause(self) -> Cause | None: ...
    @property
    def silent(self) -> Sequence[str]: ...


def cause(event: Version, noun: str = "objects") -> str:
    if event.version == 1:
        return "This is the first reduct."
    return _CAUSES[event.cause].format(noun=noun, silent=wording.some(event.silent) or "A sensor")


def added(noun: str = "objects", *, is_witnessed: bool = True) -> str:
    """What follows the name of an attribute that has entered. Only `keep` needs no witness."""
    if is_witnessed:
        return f"is needed: nothing else in the reduct tells these two {noun} apart."
    return "is kept, as the settings ask."


def removed(event: Version, name: str) -> str:
    """What follows the name of an attribute that has left."""
    if name in event.silent:
        return "has fallen silent, so the reduct does without it."
    if event.cause in ("settings", "reset"):
        return f"is not in the reduct since the {event.cause.replace('settings', 'change')}."
    return "can go: the reduct now does as well without it."


def accuracy(evidence: Evidence | None, noun: str = "objects") -> Iterator[str]:
    if evidence is None:
        yield "Its accuracy could not be measured yet."
        return
    yield (
        f"Balanced accuracy on {evidence.predicted:,} unseen {noun}: {evidence.accuracy:.0%}, "
        f"against {evidence.accuracy_all:.0%} with everything and {evidence.chance:.0%} by chance."
    )
    yield from wording.losers(evidence)


def value(held: Value | float) -> str:
    if isinstance(held, tuple):
        return " to ".join(dict.fromkeys(f"{bound:.12g}" for bound in held))
    return "missing" if held is None else str(held)
