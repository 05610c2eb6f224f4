"""Whether a reduct predicts the classes of objects that it has not seen, in the user's names.

Dependency cannot tell: shuffled labels have as large a positive region as real ones. So objects
are classified by their nearest neighbours in a sample of other objects, once on the reduct and
once on every attribute, and the outcomes are scored with every class counting the same.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from streamred.engine.evaluation.nearest import Columns
from streamred.engine.evaluation.objects import Objects
from streamred.engine.evaluation.scoring import Score
from streamred.model.results import ClassEvidence, Evidence
from streamred.model.settings.reduct import AUTO, Settings

SHOWN_CLASSES = 32  # a table may have 10,000, and an event must stay small
PLACES = 4


@dataclass(frozen=True)
class Verdict:
    evidence: Evidence | None
    warnings: list[str]


def verdict_of(objects: Objects, reduct: Columns, score: Score, classes: Sequence[str]) -> Verdict:
    """Of a whole table's reduct."""
    warnings = flaws(reduct, objects.id_like(), objects.settings) + doubts(score, objects.settings)
    return Verdict(evidence_of(score, classes), warnings)


def evidence_of(score: Score, classes: Sequence[str]) -> Evidence | None:
    """None unless two classes were predicted, and the figure shows something.

    `classes` has each label's name, which is empty if no object has it any more.
    """
    if score.classes < 2 or score.finding == "cannot_show":
        return None
    labels = np.flatnonzero(score.counts)
    worst_first = labels[np.argsort(score.recalls[0, labels], kind="stable")]
    recalls = score.recalls.round(PLACES)
    return Evidence(
        predicted=len(score.outcomes),
        accuracy=round(score.accuracy, PLACES),
        accuracy_all=round(score.accuracy_all, PLACES),
        chance=round(score.chance, PLACES),
        held_out=score.held_out,
        classes={
            classes[label]: ClassEvidence(
                predicted=int(score.counts[label]),
                recall=float(recalls[0, label]),
                recall_all=float(recalls[1, label]),
            )
            for label in worst_first[:SHOWN_CLASSES]
            if classes[label]
        },
        untested=[classes[label] for label in score.untested[:SHOWN_CLASSES] if classes[label]],
    )


def flaws(reduct: Columns, id_like: Iterable[int], settings: Settings) -> list[str]:
    """The warnings that need no prediction."""
    advice = "Exclude it."
    if settings.alpha != AUTO:
        advice = "Exclude it, or, if it is a measurement, use alpha auto or give it a `radius`."
    found = [
        f"{settings.attributes[column]!r} behaves like an id: its values hardly ever repeat or "
        f"overlap, so it tells any objects apart and says nothing of new ones. {advice}"
        for column in id_like
        if column in reduct
    ]
    if settings.size is not None and len(reduct) > settings.size:
        found.append(
            "The reduct has more attributes than `size` allows, since no smaller set tells any "
            f"object's class for certain: {len(reduct):,} in place of {settings.size:,}."
        )
    return found


def doubts(score: Score, settings: Settings) -> list[str]:
    """The warning that the score calls for, if any. Figures come after its last colon."""
    if score.finding == "chance":
        rival = "with the labels slid along in time" if score.is_matched else "by guessing"
        return [
            "The reduct does no better than chance, as far as the data shows: "
            f"{score.accuracy:.0%} right on {len(score.outcomes):,} unseen objects, against "
            f"{score.chance:.0%} {rival} and {score.accuracy_all:.0%} with every attribute. "
            "Check the labels before you act on it."
        ]
    if score.finding == "no_doubt":
        return []
    why = (
        "the values drift slowly, and the classes come in too few runs to rule out that the "
        "sensors only tell the time. Record each class again at other times before you act on it."
    )
    if score.held_out == "groups":
        why = (
            f"too few values of {settings.hold_out!r} have each class to tell its accuracy from "
            "luck. Record more of them before you act on it."
        )
    return [f"The data cannot show whether the reduct predicts: {why}"]
