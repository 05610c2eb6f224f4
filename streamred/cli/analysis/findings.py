"""What `reduce`, `rules` and `verify` found, for people."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from rich.cells import cell_len

from streamred.batch.covers.measures import POSITIVE_REGION
from streamred.batch.reduction import Optimality, Reduction, Round
from streamred.batch.rules.ruleset import RuleSet, value_text
from streamred.batch.verification import Verification
from streamred.cli.terminal import listed, out, safe
from streamred.model.results import Evidence, ObjectName, Scale, Status
from streamred.report import wording

SHOWN_SIGNIFICANCES = 5  # in a round of the trace; --json has them all
WHY_EMPTY: Mapping[Status, str] = {
    "one_class": "Every object has the same class, so there is nothing to tell apart. "
    "Is the right column the class? Name it with --decision.",
    "no_positive_region": "Every object is similar to one of another class, even with all "
    "attributes. Make --alpha stricter, or add attributes.",
}


def print_reduction(found: Reduction, *, core: bool, trace: bool, substitutes: bool) -> None:
    if trace:
        _print_trace(found)
    size = f"{len(found.reduct):,} of {_count(len(found.attributes), 'attribute')}"
    _say(f"Reduct ({size}): {_names(found.reduct)}", "bold green")
    _explain(found.status)
    if found.reduct and found.spare and not found.examination.is_doubted:
        _say(f"Can go: {listed(found.spare)}")
    if found.is_fitted:
        _say(f"Fitted scale: {wording.scale(found.scale, found.resolution)}")
    _say(
        f"Positive region: {found.positive:,} of {_count(found.objects, 'object')} "
        f"(dependency {found.dependency:.4f}); the reduct keeps "
        f"{'all of it' if found.kept == 1 else _share(found.kept)}"
    )
    if core:
        _say(f"Core (in every reduct): {_names(found.core)}")
    if found.optimality:
        _say(_optimality(found.optimality, costed=bool(found.settings.cost)))
    if found.evidence:
        _print_evidence(found.evidence, found.settings.hold_out)
    _print_witnesses(found.witnesses)
    if substitutes and found.reduct:
        rows = [
            [name if place == 0 else "", *row]
            for name, one in found.substitutes.items()
            for place, row in enumerate(wording.replacements(one, is_fitted=found.is_fitted))
        ]
        _table("Substitutes", ["if this fails", "use", "accuracy", "class that loses most"], rows)
    if found.is_fitted:
        out.print()
        _say(wording.VALID_AND_GOOD, "dim")


def _print_evidence(evidence: Evidence, hold_out: str | None) -> None:
    _say(wording.accuracy(evidence))
    for sentence in wording.losers(evidence):
        _say(sentence, "yellow")
    for sentence in wording.held_out(evidence, hold_out):
        _say(sentence)
    rows = [
        [name, f"{one.predicted:,}", f"{one.recall:.1%}", f"{one.recall_all:.1%}"]
        for name, one in evidence.classes.items()
    ]
    title = "Rows given their own class, the worst served first"
    _table(title, ["class", "rows", "with the reduct", "with all"], rows)


def print_rules(found: RuleSet, limit: int) -> None:
    _say(f"Reduct: {_names(found.reduct)}", "bold green")
    _explain(found.status)
    if found.reduct:
        print_core_values(found, limit)
    title = (
        f"{_count(len(found.rules), 'minimal rule')}, for {found.decided:,} of "
        f"{_count(found.objects, 'object')}"
    )
    rows = [[f"{rule.support:,}", str(rule)] for rule in found.rules[:limit]]
    _table(title, ["support", "rule"], rows, len(found.rules))


def print_core_values(found: RuleSet, limit: int) -> None:
    rows = [
        [row.name, *(value_text(cell) or "." for cell in found.cells(row.values)), row.decision]
        for row in islice(found.core_table(), limit)
    ]
    title = "Core values (without one, its object's class is no longer certain)"
    _table(title, ["object", *found.reduct, found.decision], rows, found.objects)


def print_verification(found: Verification, measure: str, stated: Scale) -> None:
    if found:
        _say(f"A reduct: {_names(found.reduct)}", "bold green")
    else:
        _say(f"Not a reduct: {_names(found.reduct)}", "bold red")
    _explain(found.status)
    is_fitted = found.scale is not None and found.scale != stated
    if found.scale and is_fitted:
        _say(f"Checked at {wording.scale(found.scale, {})}.")
    _say(
        f"It keeps {found.positive - found.lost:,} of {_count(found.positive, 'positive object')}."
    )
    if not found.sufficient and (confusion := found.confusion):
        (first, second), (own, other) = confusion.objects, confusion.classes
        _say(
            f"It cannot tell object {first} (class {own}) from {second} (class {other}). "
            f"Any of these can: {listed(confusion.told_apart_by)}"
        )
    elif not found.sufficient:
        _say(f"It has more {measure} than all attributes together have.")
    if found.redundant:
        _say(f"Any one of these can go: {_names(found.redundant)}")
    if found.not_kept:
        _say(f"It lacks what --keep asks for: {_names(found.not_kept)}")
    if found:
        _print_witnesses(found.witnesses)
    if found and is_fitted:
        out.print()
        _say(f"{wording.VALID_AND_GOOD} `streamred reduce` gives that for its own choice.", "dim")


def _print_trace(found: Reduction) -> None:
    def cells(step: Round) -> dict[str, str]:
        ranked = sorted(step.significances.items(), key=lambda item: -item[1])
        shown = max(SHOWN_SIGNIFICANCES, len(step.attributes))
        return {
            "objects": f"{step.objects:,}",
            "step": step.action,
            "attributes": listed(step.attributes, 12) or "none",
            "positive": f"{step.positive:,}",
            found.measure: _figure(step.score),
            "highest significances": ", ".join(f"{a} {_figure(g)}" for a, g in ranked[:shown]),
        }

    header = ["step", "attributes", "positive", "highest significances"]
    if found.measure != POSITIVE_REGION.name:
        header.insert(3, found.measure)
    if found.algorithm in ("siar", "giar"):
        header.insert(0, "objects")
    in_rounds = found.algorithm not in ("auto", "smallest")
    title = f"Rounds of {found.algorithm}" if in_rounds else "The reduct's attributes, best first"
    _table(title, header, [[row[name] for name in header] for row in map(cells, found.trace)])
    out.print()


def _print_witnesses(witnesses: Mapping[str, tuple[ObjectName, ObjectName]]) -> None:
    rows = [[name, f"{first} and {second}"] for name, (first, second) in witnesses.items()]
    if rows:
        _table("Witnesses", ["attribute", "alone in the reduct, it tells apart"], rows)


def _optimality(proof: Optimality, *, costed: bool) -> str:
    if proof.proven:
        return f"Proven: no reduct {f'costs less than {proof.cost:g}' if costed else 'is smaller'}."
    return (
        f"Not proven within the time limit: this one costs {proof.cost:g}, "
        f"and none costs less than {proof.bound:g}."
    )


def _table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], total: int = 0
) -> None:
    """Aligned columns that are never cut or wrapped, so that a pipe gets every value."""
    lines = [[safe(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = [
        "".join(
            f"  {cell}{' ' * (width - cell_len(cell))}"
            for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        for line in lines
    ]
    out.print()
    _say(title, "bold")
    if len(lines) > 1:
        _say(padded[0], "dim")
        out.file.write("".join(f"{line}\n" for line in padded[1:]))
    if total >= len(lines):
        _say(f"  and {total - len(lines) + 1:,} more; --limit 0 shows all", "dim")


def _say(text: str, style: str | None = None) -> None:
    out.print(safe(text), style=style, soft_wrap=True)


def _explain(status: Status) -> None:
    if status in WHY_EMPTY:
        _say(WHY_EMPTY[status], "yellow")


def _names(names: Sequence[str]) -> str:
    return ", ".join(names) or "no attribute"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _share(share: float) -> str:
    return f"{min(share, 0.9999):.2%}"  # a loss never rounds away


def _figure(number: float) -> str:
    return str(number) if isinstance(number, int) else f"{number:.4g}"
