"""What only its owner knows of a table, and tells `status` by way of the journal."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import exp

from streamred.model.verdicts import Assessment

_RECENT = 500  # objects; each that came so long ago counts for about a third
_FEWEST = 5  # rejections; a stray message must raise no alarm on a new table


@dataclass(frozen=True)
class Rejecting:
    share: float  # of the recent input
    reason: str  # the leading one

    def __str__(self) -> str:
        return f"it rejects {self.share:.0%} of its recent input, mostly as {self.reason}."


@dataclass(frozen=True)
class Findings:
    assessment: Assessment | None = None
    rejecting: Rejecting | None = None


class RecentInput:
    """Whether most of it is rejected, which nothing else about a running table would show."""

    def __init__(self) -> None:
        self.rejected: dict[str, int] = {}  # in this process, by reason
        self.rejecting: Rejecting | None = None
        self._accepted = 0.0
        self._weights: dict[str, float] = {}

    def resume(self, rejecting: Rejecting | None) -> None:
        """What an earlier owner found stands until input comes."""
        if not (self._accepted or self._weights):
            self.rejecting = rejecting

    def add(self, accepted: int, reasons: Iterable[str]) -> None:
        counts = Counter(reasons)
        if not (size := accepted + counts.total()):
            return
        fading = exp(-size / _RECENT)
        self._accepted = fading * self._accepted + accepted
        self.rejected = dict(counts + Counter(self.rejected)) if counts else self.rejected
        weights = {r: fading * self._weights.get(r, 0) + counts[r] for r in self.rejected}
        self._weights, rejected, found = weights, sum(weights.values()), None
        if rejected > self._accepted and round(rejected) >= _FEWEST:
            share = round(rejected / (rejected + self._accepted), 2)
            found = Rejecting(share, max(weights, key=weights.__getitem__))
        self.rejecting = found
