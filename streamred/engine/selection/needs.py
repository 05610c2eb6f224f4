"""Whether some one group depends on an attribute, which a mean over many would hardly notice.

Gains are by object, in the order of `Votes`. It takes more to be let in than to stay.
"""

import numpy as np

from streamred.engine.selection.votes import Votes
from streamred.model.arrays import Floats

NEED = 0.1  # what a group must surely gain to have an attribute, whatever the others lose
SURE = 3  # standard errors; every group is tested on every attribute
DECISIVE = 0.4  # a gain that noise hardly ever brings: a wrong vote has become a right one


def surest_gain(votes: Votes, gains: Floats) -> float:
    """The most that any group gains on average, less `SURE` standard errors.

    One imagined object that loses half a point keeps a few lucky ones from looking sure.
    """
    groups = votes.groups[: len(gains)]
    counts = np.bincount(groups) + 1
    means = (np.bincount(groups, gains) - 0.5) / counts
    variances = (np.bincount(groups, gains**2) + 0.25) / counts - means**2
    return float(np.max(means - SURE * np.sqrt(np.maximum(variances, 0) / counts)))


def saves_objects(votes: Votes, gains: Floats) -> bool:
    """Whether more of some group's newest objects are decisively won than lost, by a sign test.

    It sees a kind of fault that makes up only a few of its class's objects.
    """
    groups, gains = votes.groups[votes.newest], gains[votes.newest]
    won, lost = np.bincount(groups, gains > DECISIVE), np.bincount(groups, gains < -DECISIVE)
    return bool((won - lost > 2 * np.sqrt(won + lost)).any())
