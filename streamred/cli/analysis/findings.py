"""What `reduce` and `verify` found, for people."""

from collections import defaultdict
from collections.abc import Mapping

from streamred.batch.covers.measures import POSITIVE_REGION
from streamred.batch.listing import AllReducts
from streamred.batch.reduction import Optimality, Reduction, Round
from streamred.batch.verification import Verification
from streamred.cli.analysis.printing import (
    counted,
    explain_status,
    figure_text,
    names_text,
    print_table,
    say,
    share_text,
)
from streamred.cli.terminal import listed, out
from streamred.model.results import Evidence, ObjectName, Scale
from streamred.model.settings.reduct import EXACT_ALPHA
from streamred.report import wording

SHOWN_REDUCTS = 25  # unless --limit says how many
SHOWN_SIGNIFICANCES = 5  # in a round of the trace; --json has them all


def print_reduction(found: Reduction, *, core: bool, trace: bool, substitutes: bool) -> None:
    if trace:
        _print_trace(found)
    size = f"{len(found.reduct):,} of {counted(len(found.attributes), 'attribute')}"
    say(f"Reduct ({size}): {names_text(found.reduct)}", "bold green")
    explain_status(found.status)
    if found.reduct and found.spare and not found.examination.is_doubted:
        say(f"Can go: {listed(found.spare)}")
    if found.is_fitted:
        say(f"Fitted scale: {wording.scale(found.scale, found.resolution)}")
    say(
        f"Positive region: {found.positive:,} of {counted(found.objects, 'object')} "
        f"(dependency {found.dependency:.4f}); the reduct keeps "
        f"{'all of it' if found.kept == 1 else share_text(found.kept, 2)}"
    )
    if core:
        say(f"Core (in every reduct): {names_text(found.core)}")
    if found.optimality:
        say(_optimality(found.optimality, costed=bool(found.settings.cost)))
    if found.evidence:
        _print_evidence(found.evidence, found.settings.hold_out)
    _print_witnesses(found.witnesses)
    if substitutes and found.reduct:
        rows = [
            [name if place == 0 else "", *row]
            for name, one in found.substitutes.items()
            for place, row in enumerate(wording.replacements(one, is_fitted=found.is_fitted))
        ]
        print_table(
            "Substitutes", ["if this fails", "use", "accuracy", "class that loses most"], rows
        )


def print_caveat(sequel: str = "") -> None:
    out.print()
    say(f"{wording.VALID_AND_GOOD} {sequel}".rstrip(), "dim")


def print_listing(found: AllReducts, *, whole: bool) -> None:
    """It follows the default answer, as `print_reduction` shows that."""
    default, count = found.default, len(found.reducts)
    rows = [
        [len(reduct), names_text(reduct) + "  (the default)" * (reduct == default.reduct)]
        for reduct in found.reducts[: None if whole else SHOWN_REDUCTS]
    ]
    print_table("Reducts, shortest first", ["size", "attributes"], rows)
    if len(rows) < count:
        say(f"  and {count - len(rows):,} more; --limit {count} or --json shows them", "dim")
    by_share = defaultdict(list)
    for name, share in found.shares.items():
        by_share[f"{min(max(share, 0.01), 0.99) if share % 1 else share:.0%}"].append(name)
    shares = [[share, listed(names)] for share, names in by_share.items()]
    print_table("Shares of the listed reducts", ["in", "attributes"], shares)
    out.print()
    say(_completeness(found), "bold green" if found.complete else "bold yellow")
    if default.is_fitted:
        say(
            f"They are reducts at the fitted scale: {wording.scale(found.scale, {})}. "
            f"For exact reducts, state an α, such as --alpha {EXACT_ALPHA}."
        )
    elif found.skips_fit:
        kind = "" if found.scale.tolerance else "exact "
        say(
            f"They are the {kind}reducts of the values as they stand, since the table has only "
            "categories and small whole numbers. Without --all, a scale is fitted to the numbers, "
            "so `reduce` and `exceptions` may give a set that is not listed. "
            f"With --alpha {EXACT_ALPHA} they keep to this list."
        )
    else:
        say(f"No scale was fitted: they are the reducts at {wording.scale(found.scale, {})}.")
    if count > 1 or not found.complete:
        say(f"The default answer at this scale, as above: {names_text(default.reduct)}")
        print_caveat("The shortest need not predict best.")


def _completeness(found: AllReducts) -> str:
    count, up_to = counted(len(found.reducts), "reduct"), found.complete_up_to
    if found.complete:
        return f"The list is complete: {count}."
    if found.reducts and len(found.reducts[0]) <= up_to:
        known = f"It has all those of up to {counted(up_to, 'attribute')}."
    else:
        known = f"None has fewer than {counted(up_to + 1, 'attribute')}."
    if found.cut_by == "limit":
        return (
            f"The list was cut by the limit, at the shortest {count}. {known} --limit allows more."
        )
    if found.cut_by == "size":
        return f"The list was cut by --size, at {count}. {known}"
    return (
        f"The list was cut by time, at {count}, which may not be the shortest. {known} "
        "--time-limit allows more."
    )


def _print_evidence(evidence: Evidence, hold_out: str | None) -> None:
    say(wording.accuracy(evidence))
    for sentence in wording.losers(evidence):
        say(sentence, "yellow")
    for sentence in wording.held_out(evidence, hold_out):
        say(sentence)
    rows = [
        [name, f"{one.predicted:,}", f"{one.recall:.1%}", f"{one.recall_all:.1%}"]
        for name, one in evidence.classes.items()
    ]
    title = "Rows given their own class, the worst served first"
    print_table(title, ["class", "rows", "with the reduct", "with all"], rows)


def print_verification(found: Verification, measure: str, stated: Scale) -> None:
    if found:
        say(f"A reduct: {names_text(found.reduct)}", "bold green")
    else:
        say(f"Not a reduct: {names_text(found.reduct)}", "bold red")
    explain_status(found.status)
    is_fitted = found.scale is not None and found.scale != stated
    if found.scale and is_fitted:
        say(f"Checked at {wording.scale(found.scale, {})}.")
    say(
        f"It keeps {found.positive - found.lost:,} of {counted(found.positive, 'positive object')}."
    )
    if not found.sufficient and (confusion := found.confusion):
        (first, second), (own, other) = confusion.objects, confusion.classes
        say(
            f"It cannot tell object {first} (class {own}) from {second} (class {other}). "
            f"Any of these can: {listed(confusion.told_apart_by)}"
        )
    elif not found.sufficient:
        say(f"It has more {measure} than all attributes together have.")
    if found.redundant:
        say(f"Any one of these can go: {names_text(found.redundant)}")
    if found.not_kept:
        say(f"It lacks what --keep asks for: {names_text(found.not_kept)}")
    if found:
        _print_witnesses(found.witnesses)
    if found and is_fitted:
        print_caveat("`streamred reduce` gives that for its own choice.")


def _print_trace(found: Reduction) -> None:
    def cells(step: Round) -> dict[str, str]:
        ranked = sorted(step.significances.items(), key=lambda item: -item[1])
        shown = max(SHOWN_SIGNIFICANCES, len(step.attributes))
        return {
            "objects": f"{step.objects:,}",
            "step": step.action,
            "attributes": listed(step.attributes, 12) or "none",
            "positive": f"{step.positive:,}",
            found.measure: figure_text(step.score),
            "highest significances": ", ".join(f"{a} {figure_text(g)}" for a, g in ranked[:shown]),
        }

    header = ["step", "attributes", "positive", "highest significances"]
    if found.measure != POSITIVE_REGION.name:
        header.insert(3, found.measure)
    if found.algorithm in ("siar", "giar"):
        header.insert(0, "objects")
    in_rounds = found.algorithm not in ("auto", "smallest")
    title = f"Rounds of {found.algorithm}" if in_rounds else "The reduct's attributes, best first"
    print_table(title, header, [[row[name] for name in header] for row in map(cells, found.trace)])
    out.print()


def _print_witnesses(witnesses: Mapping[str, tuple[ObjectName, ObjectName]]) -> None:
    rows = [[name, f"{first} and {second}"] for name, (first, second) in witnesses.items()]
    if rows:
        print_table("Witnesses", ["attribute", "alone in the reduct, it tells apart"], rows)


def _optimality(proof: Optimality, *, costed: bool) -> str:
    if proof.proven:
        return f"Proven: no reduct {f'costs less than {proof.cost:g}' if costed else 'is smaller'}."
    return (
        f"Not proven within the time limit: this one costs {proof.cost:g}, "
        f"and none costs less than {proof.bound:g}."
    )
