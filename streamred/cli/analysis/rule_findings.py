"""What `rules` and `predict` found."""

from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from streamred.batch.rules.conditions import Similar
from streamred.batch.rules.rule import Rule
from streamred.batch.rules.ruleset import FoundRules, RuleSet, value_text
from streamred.batch.rules.voting import NOTHING, Fallback, Prediction, Score
from streamred.cli.analysis.printing import (
    counted,
    explain_status,
    names_text,
    print_table,
    say,
    share_text,
)

if TYPE_CHECKING:
    import polars as pl

    from streamred.batch.rules.certain import CertainRules

FALLBACKS: dict[Fallback, str] = {
    "nearest": "the class of the nearest rule",
    "commonest": "the commonest class",
    "none": "no class",
}


def print_range_rules(found: FoundRules, limit: int) -> None:
    say(f"Attributes: {names_text(found.reduct)}", "bold green")
    if found.status == "one_class":
        explain_status(found.status)
    elif found.status != "ok":
        say("No attribute tells the classes apart, so the commonest is all there is.", "yellow")
    rows = [
        [number, f"{rule.support:,}", share_text(rule.confidence), f"{rule.weight:.2f}", rule]
        for number, rule in enumerate(found.rules[:limit], 1)
    ]
    header = ["#", "support", "confidence", "votes", "rule"]
    print_table(_title(found, "rule"), header, rows, len(found.rules))


def print_certain_rules(found: "CertainRules", limit: int) -> None:
    say(f"Reduct: {names_text(found.reduct)}", "bold green")
    explain_status(found.status)
    _explain_similarity(found.rules[:limit])
    if found.reduct:
        print_core_values(found, limit)
    rows = [[f"{rule.support:,}", rule] for rule in found.rules[:limit]]
    print_table(_title(found, "minimal rule"), ["support", "rule"], rows, len(found.rules))


def _explain_similarity(rules: list[Rule]) -> None:
    tests = (test for rule in rules for test in rule.tests)
    similar = {t.attribute: t for t in tests if isinstance(t, Similar) and " ~ " in str(t)}
    if test := next(iter(similar.values()), None):
        meaning = (
            f"whose middle is off by at most {test.alpha:.4g} of their mean width"
            if test.dominance
            else f"that shares with it more than {test.alpha:.4g} of their joint span"
        )
        radii = [f"{name} by {one.radius:.4g}" for name, one in similar.items() if one.radius]
        widened = f", once both are widened on each side: {', '.join(radii)}" if radii else ""
        say(f"In a rule, ~ [lo, hi] matches an interval {meaning}{widened}.", "dim")


def print_core_values(found: "CertainRules", limit: int) -> None:
    rows = [
        [
            row.name,
            *(value_text(found.core_value(row, name)) or "." for name in found.reduct),
            row.decision,
        ]
        for row in islice(found.core_table(), limit)
    ]
    title = "Core values (without one, its object's class is no longer certain)"
    print_table(title, ["object", *found.reduct, found.decision], rows, found.objects)


def score_text(score: Score, source: str) -> str:
    rest = f", and the rest got {FALLBACKS[score.fallback]}" * (score.coverage < 1)
    return (
        f"On {counted(score.objects, 'object')} of {source}: "
        f"accuracy {share_text(score.accuracy)}, balanced {share_text(score.balanced_accuracy)}. "
        f"A rule matches {share_text(score.coverage)}{rest}."
    )


def predictions_frame(rules: RuleSet, found: Prediction) -> "pl.DataFrame":
    """Rules are numbered from 1, as `rules` prints them."""
    import polars as pl  # slow to load

    objects = found.objects
    confidences = np.array([*(round(rule.confidence, 4) for rule in rules.rules), np.nan])
    columns = {
        "object": pl.Series([*map(str, objects.tolist())] if objects.dtype == object else objects),
        "decision": pl.Series(found.classes.tolist(), dtype=pl.String),
        "matched": pl.Series(found.matched),
        "rule": pl.Series(found.rule + 1).replace(NOTHING + 1, None),
        "confidence": pl.Series(
            np.where(found.matched, confidences[found.rule], np.nan), nan_to_null=True
        ),
        "votes": pl.Series(found.votes.round(2)),
        "against": pl.Series(found.against.round(2)),
    }
    return pl.DataFrame(columns)


def _title(found: FoundRules, noun: str) -> str:
    objects = counted(found.objects, "object")
    return f"{counted(len(found.rules), noun)}, for {found.decided:,} of {objects}"
