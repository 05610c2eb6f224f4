"""Sentences that the commands, the report and a new configuration have in common."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from streamred.model.results import Evidence, Scale
from streamred.model.verdicts import Substitute

if TYPE_CHECKING:
    from streamred.batch.reduction import Reduction
    from streamred.batch.replacements import Replacement

SHOWN_NAMES, SHOWN_SUBSTITUTES = 30, 8  # the JSON has them all
GREAT_LOSS = 0.1  # of a class's recall, beyond what luck gives
WEAK_PROOF = 0.5  # a tolerance above this lets the reduct lose most of the positive region
VALID_AND_GOOD = (
    "The proof shows that a set is valid at its scale, as others may be. "
    "Only the evidence shows that it is good."
)


def outline(found: "Reduction") -> Iterator[str]:
    """What to keep and what can go, and how well that predicts."""
    if found.examination.is_doubted:
        yield f"Reduct: {some(found.reduct)}. The data does not show that the others can go."
    elif found.reduct:
        yield f"Keep: {some(found.reduct)}"
        yield f"Can go: {some(found.spare) or 'none'}"
    if evidence := found.evidence:
        yield accuracy(evidence)
        yield from losers(evidence)


def accuracy(evidence: Evidence) -> str:
    return (
        f"Accuracy on {evidence.predicted:,} held-out rows: {evidence.accuracy:.1%} with the "
        f"reduct, {evidence.accuracy_all:.1%} with all attributes, {evidence.chance:.1%} by chance"
    )


def losers(evidence: Evidence | None) -> Iterator[str]:
    """The classes that pay for the reduct, which a good mean would hide."""
    losses = [
        f"{name} ({one.recall:.0%} against {one.recall_all:.0%})"
        for name, one in (evidence.classes if evidence else {}).items()
        if one.recall_all - one.recall > GREAT_LOSS + one.predicted**-0.5
    ]
    if losses:
        yield f"Far worse served by the reduct than by all attributes: {some(losses)}."


def held_out(evidence: Evidence, hold_out: str | None) -> Iterator[str]:
    """How rows were held out, unless simply one by one, and which classes that left untested."""
    if evidence.held_out == "runs":
        yield "Rows near in order are alike, so whole runs of a class were held out, with a gap."
    elif evidence.held_out == "blocks":
        yield "Rows near in order are alike, so each was held out with those around it."
    elif evidence.held_out == "groups":
        yield f"Each row was held out with all of the same {hold_out}."
    if evidence.untested:
        yield f"Not tested, since too little of the class was left: {some(evidence.untested)}."


def scale(fitted: Scale, resolution: Mapping[str, float]) -> str:
    """In the attributes' own units, where those are known."""
    settings = f"α {fitted.alpha:.10g}, tolerance {fitted.tolerance:g}"
    if not resolution and any(fitted.radius.values()):
        settings += ", with radii"
    if fitted.tolerance > WEAK_PROOF:
        settings += ", so the proof says little: go by the accuracy"
    return f"{resolutions(resolution)} ({settings})" if resolution else settings


def alike(resolution: Mapping[str, float], kept: float) -> Iterator[str]:
    """How a version's proof reads the values, and whether that leaves much of it."""
    if resolution:
        yield f"Values count as alike: {resolutions(resolution)}."
    if 1 - kept > WEAK_PROOF:
        yield (
            f"The reduct keeps only {kept:.0%} of the positive region, since different classes "
            "look alike on it. So the proof says little: go by the accuracy."
        )


def resolutions(resolution: Mapping[str, float]) -> str:
    return ", ".join(f"{name} to within {within(shift)}" for name, shift in resolution.items())


def within(shift: float) -> str:
    return f"±{float(f'{shift:.2g}'):g}"


def replacements(one: "Replacement", *, is_fitted: bool) -> list[tuple[str, str, str]]:
    """Rows of what to use, its accuracy, and the class that loses most by it."""
    if one.refused:
        best = " + ".join(one.refused.attributes) or "the rest alone"
        return [(f"nothing will do (at best {best})", *_figures(one.refused))]
    if not one.options:
        lost = f"nothing can replace it: all others keep {min(one.kept_at_best, 0.9999):.2%}"
        return [("the data cannot show what would do" if is_fitted else lost, "", "")]
    figures = [_figures(tested) for tested in one.evidence] or [("untested", "")] * len(one.options)
    rows = [
        (" + ".join(option) or "the rest is enough", *cells)
        for option, cells in zip(one.options, figures, strict=True)
    ]
    more = len(rows) - SHOWN_SUBSTITUTES
    return rows[:SHOWN_SUBSTITUTES] + [(f"and {more:,} more", "", "")] * (more > 0)


def _figures(one: Substitute) -> tuple[str, str]:
    loses = f"{one.worst_class}, by {100 * one.worst_loss:.1f} points" if one.worst_loss else "none"
    return f"{one.accuracy:.1%}", loses


def some(names: Sequence[str]) -> str:
    more = len(names) - SHOWN_NAMES
    return ", ".join(names[:SHOWN_NAMES]) + (f" and {more:,} more" if more > 0 else "")
