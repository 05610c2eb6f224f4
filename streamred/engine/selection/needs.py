"""Whether some one group depends on an attribute, which a mean over many would hardly notice."""

from dataclasses import dataclass

import numpy as np

from streamred.model.arrays import Bools, Floats, Ints

DECISIVE = 0.4  # a gain that noise hardly ever brings: a wrong vote has become a right one


@dataclass(frozen=True)
class Need:
    """What a group must gain from an attribute to have it, whatever the other groups lose."""

    gain: float
    errors: float  # standard errors by which it must be sure

    def excess(self, gains: Floats, groups: Ints, newest: Bools) -> float:
        """Above 0 if there is such a need. The arrays are by object."""
        on_average = self._sure_gains(gains, groups).max() - self.gain
        lately = self._sure_wins(gains[newest], groups[newest]).max(initial=-1)
        return float(max(on_average, lately))

    def _sure_gains(self, gains: Floats, groups: Ints) -> Floats:
        """One imagined object that loses half a point keeps a few lucky ones from looking sure."""
        counts = np.bincount(groups) + 1
        means = (np.bincount(groups, gains) - 0.5) / counts
        variances = (np.bincount(groups, gains**2) + 0.25) / counts - means**2
        return np.asarray(means - self.errors * np.sqrt(np.maximum(variances, 0) / counts))

    def _sure_wins(self, gains: Floats, groups: Ints) -> Floats:
        """A sign test, which sees a kind of fault that makes up only a few of a class's objects."""
        won, lost = np.bincount(groups, gains > DECISIVE), np.bincount(groups, gains < -DECISIVE)
        sure = won - lost - self.errors * np.sqrt(won + lost + 1)
        return np.asarray(sure / np.maximum(np.bincount(groups), 1))


# Every group is tested on every attribute, so it takes much to get in. Staying takes less.
TO_ENTER = Need(gain=0.1, errors=3)
TO_STAY = Need(gain=0.05, errors=1.8)
