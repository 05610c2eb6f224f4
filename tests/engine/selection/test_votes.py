import numpy as np
import pytest

from streamred.engine.selection.leaks import barriers
from streamred.engine.selection.sample import draw
from streamred.engine.selection.votes import Votes, electorate
from tests.engine.selection.tasks import plant, task_of


def naive_scores(points, labels, voters, runs):
    """1 - Brier / 2 of the true nearest neighbours' votes, from other runs."""
    points, sizes = points / points.std(axis=0), np.bincount(labels)
    for point, label, run in zip(points, labels, runs, strict=True):
        order = np.argsort(((points - point) ** 2).sum(axis=1))
        tally = np.zeros(len(sizes))
        for rank, other in enumerate(order[runs[order] != run][:voters]):
            tally[labels[other]] += (voters - rank) / sizes[labels[other]] ** 0.5
        yield 1 - ((tally / tally.sum() - np.eye(len(sizes))[label]) ** 2).sum() / 2


def votes_of(task):
    random = np.random.default_rng(0)
    sample = draw(task, random)
    seated = electorate(task, sample, task.attributes, random)
    return Votes(sample, seated, barriers(task, sample)[0]), seated.voters


@pytest.mark.parametrize("by_runs", [False, True])
def test_scores_are_exact_where_each_object_has_a_panel_to_itself(by_runs):
    middle, labels = plant(0, objects=29)
    middle[:, 7] = runs = np.arange(29) % 5 if by_runs else np.arange(29)
    task = task_of(middle, labels, attributes=(0, 1, 2), runs=7 if by_runs else None)
    votes, voters = votes_of(task)
    expected = sorted(naive_scores(middle[:, :2], labels, voters, runs))
    assert sorted(votes.scores([0, 1])) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("attributes", [[0], [0, 1], [0, 1, 2, 3], [4, 5]])
def test_panels_come_close_to_the_true_neighbours(attributes):
    middle, labels = plant(1, objects=700)
    votes, voters = votes_of(task_of(middle, labels))
    expected = list(naive_scores(middle[:, attributes], labels, voters, np.arange(700)))
    assert votes.scores(attributes).mean() == pytest.approx(np.mean(expected), abs=0.005)
