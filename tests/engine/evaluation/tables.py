"""Logs whose labels do, or do not, depend on their values."""

import numpy as np


def walks(rows, run, seed, *, width=4, machines=1, jitter=0):
    """Each machine's random walks, in turns, with labels that are drawn for each of its runs."""
    random, steps = np.random.default_rng(seed), rows // machines
    values = random.normal(size=(steps, machines, width)).cumsum(axis=0).reshape(-1, width)
    runs = (np.arange(steps)[:, None] + random.integers(run, size=machines)) // run
    drawn = random.integers(2, size=(steps // run + 2, machines))
    drawn[:2] = [[0], [1]]
    labels = np.take_along_axis(drawn, runs, axis=0).ravel()
    late = jitter * machines * random.random(len(labels))
    order = np.argsort(np.arange(len(labels)) + late, kind="stable")
    return values[order], labels[order]


def with_a_cause(values, labels, seed=0):
    """The first column now follows the class, and is right about 98% of the time."""
    values = values.copy()
    values[:, 0] = 4 * labels + np.random.default_rng(seed).normal(size=len(labels))
    return values, labels


def fleet(machines, each, seed=0):
    """Shuffled rows of machines with one class each, and values that say only which it is."""
    random = np.random.default_rng(seed)
    machine = random.permutation(np.repeat(np.arange(machines), each))
    values = random.normal(size=(machines, 3))[machine] + random.normal(0, 0.01, (len(machine), 3))
    return values, machine % 2, machine


def is_flagged(result):
    return any("than chance" in w or "cannot show" in w for w in result.warnings)


def flatters(result):
    evidence = result.evidence
    return evidence is not None and evidence.accuracy > evidence.chance + 0.1
