"""Which attributes predict the class: for a whole table, and again and again for a stream."""

import numpy as np

from streamred.engine.selection.sample import OBJECTS
from streamred.engine.selection.task import Selection, Task
from streamred.engine.selection.trial import Trial
from streamred.model.arrays import NO_ROWS, Attributes, Ints

# With fewer, the best of many sets is mostly the luckiest.
FEWEST_OBJECTS, FEWEST_IN_CLASS = 40, 5
OUTGROWN = 4  # times as many objects, which halves the standard errors
FEWEST_FOR_GUESS = 16  # a smaller table is a worked example, with nothing to predict


def is_measurable(class_counts: Ints) -> bool:
    """Whether there are enough objects to compare sets of attributes by how they predict."""
    counts = class_counts[class_counts >= FEWEST_IN_CLASS]
    return len(counts) >= 2 and int(counts.sum()) >= FEWEST_OBJECTS


def select(task: Task) -> Selection:
    """The attributes that predict best for their price."""
    if not len(task.rows):
        chosen = task.keep or task.attributes[:1]
        ranking = tuple(dict.fromkeys([*chosen, *task.attributes]))
        return Selection(chosen, ranking, np.zeros(len(task.costs)))
    trial = Trial(task, _generator(0))
    if not is_measurable(np.bincount(task.labels[task.rows])):
        return trial.guess()
    return trial.selection(trial.best())


def review(task: Task, incumbent: Attributes, focus: Ints, seed: int) -> Selection:
    """The incumbent, unless another set is clearly better. `focus` counts as a whole class."""
    held = tuple(dict.fromkeys(a for a in (*task.keep, *incumbent) if a in task.attributes))
    if not (held and len(task.rows)) or len(held) > (task.size or len(held)):
        return select(task)
    random = _generator(seed)
    trial = Trial(task, random, held, focus)
    challenger = trial.best()
    # The winner of a search has had the luck of its sample, so another sample has to agree.
    is_better = set(challenger) != set(held) and trial.prefers(challenger)
    is_better = is_better and Trial(task, random, held, focus, challenger).prefers(challenger)
    return trial.selection(challenger if is_better else held)


def is_outgrown(chosen_among: int, held: int) -> bool:
    """Whether a choice was made on far fewer objects than a sample could have now."""
    return chosen_among < OBJECTS // 2 and held >= OUTGROWN * chosen_among


def reconsider(task: Task, incumbent: Attributes, seed: int) -> Selection:
    """As `review`, for an outgrown choice: a search from nothing need only be probably better."""
    trial = Trial(task, _generator(seed))
    if trial.can_judge(incumbent) and trial.probably_leads(fresh := trial.best(), incumbent):
        return trial.selection(fresh)
    return review(task, incumbent, NO_ROWS, seed)


def _generator(seed: int) -> np.random.Generator:
    """Not the plain seed's: a table that was made from the same numbers would be sampled askew."""
    return np.random.default_rng([seed, *b"selection"])
