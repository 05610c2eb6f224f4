"""`exceptions`: the objects that a reduct gives up, and the labels to check first."""

from typing import TYPE_CHECKING, Annotated

import typer

from streamred.cli.analysis.printing import (
    counted,
    explain_status,
    names_text,
    print_table,
    say,
    share_text,
)
from streamred.cli.analysis.subject import StoredTable, Subject, with_subject
from streamred.cli.options import JsonOption, TimeLimit, check_one_format, split_names
from streamred.cli.terminal import print_csv, print_json, progress
from streamred.model.errors import UsageError

if TYPE_CHECKING:
    from streamred.batch.exceptions.result import Exceptions, Suspect

commands = typer.Typer()

SHOWN_ROWS = 25


@commands.command()
@with_subject
def exceptions(
    subject: Subject,
    reduct: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Default: what `reduce` finds, or a table's own."),
    ] = None,
    result: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Or the reduct of a result or an event, at its scale."),
    ] = None,
    algorithm: Annotated[str, typer.Option(metavar="NAME", help="Whose reduct to use.")] = "auto",
    time_limit: TimeLimit = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="N", help="Exceptions to list; 0 for all. Default: 25, or all as data."
        ),
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print the exceptions as CSV.")] = False,
    json: JsonOption = False,
) -> None:
    """List the objects that a reduct cannot decide, and which labels to check first."""
    from streamred.batch.algorithms.catalogue import Algorithm
    from streamred.batch.exceptions.result import Exceptions
    from streamred.batch.verification import read_result

    check_one_format(csv=csv, json=json)
    if reduct is not None and result is not None:
        raise UsageError("--reduct and --result both name the attributes. Choose one.")
    chosen = Algorithm(algorithm, time_limit=time_limit)
    claim = None if result is None else read_result(result)
    data, names = subject.read(chosen), None if reduct is None else split_names(reduct)
    is_as_stored = result is None and algorithm == "auto" and not data.cuts
    if isinstance(subject, StoredTable) and is_as_stored and not subject.overrides:
        step = subject.held.step
        claim = {"reduct": step.reduct if names is None else names, "scale": step.scale}
    with progress("Finding exceptions"):
        found = Exceptions(data, chosen, names, claim)
    if json:
        print_json(found.as_dict(limit))
    elif csv:
        print_csv(found.to_csv(limit))
    else:
        _print(found, SHOWN_ROWS if limit is None else limit or None)


def _print(found: "Exceptions", limit: int | None) -> None:
    from streamred.report import wording

    counts = found.counts
    size = f"{len(found.reduct):,} of {len(found.attributes):,}"
    say(f"Attributes ({size}): {names_text(found.reduct)}", "bold green")
    explain_status(found.status)
    say(f"Scale: {wording.scale(found.scale, {})}")
    decided = found.positive - counts["given_up"]
    say(f"They decide {decided:,} of {counted(found.objects, 'object')}.")
    if found.redundant:
        say(f"They decide as many without any one of these: {names_text(found.redundant)}")
    say(f"Boundary: {counts['boundary']:,} (like one of another class, even on all attributes)")
    say(f"Given up: {counts['given_up']:,} (like one of another class, on these attributes)")
    say(f"Outvoted: {counts['outvoted']:,} (decided, but their neighbours have another class)")
    say(f"Labels in doubt: {found.doubted:,} (of any kind, where the neighbours suggest another)")
    if (left := found.undecided_without_doubted) < (found.objects - decided - found.doubted) / 2:
        say(f"They cause most of the loss: without them, only {left:,} would be undecided.")

    if suspects := found.first(limit):
        _print_suspects(suspects, found.unit, sum(counts.values()))
    sizes = sorted(found.sizes.items(), key=lambda item: item[1][1] / item[1][2])
    rows = [
        [name, f"{size:,}", f"{lower:,}", f"{upper:,}", share_text(lower / upper)]
        for name, (size, lower, upper) in sizes[: limit and max(limit, SHOWN_ROWS)]
    ]
    header = ["class", "objects", "lower", "upper", "accuracy"]
    print_table("Approximations, the roughest first", header, rows, len(sizes))


def _print_suspects(suspects: "list[Suspect]", unit: str, total: int) -> None:
    """Where objects have no ids, their places in the file name them best."""
    has_places = suspects[0].place is not None
    has_names = not has_places or any(isinstance(one.object, str) for one in suspects)
    rows = [
        [
            *[one.place] * has_places,
            *[one.object] * has_names,
            one.decision,
            one.suggested,
            f"{one.doubt:.2f}",
            one.kind.replace("_", " "),
            f"{one.rival if has_names else f'{unit} {one.rival_place}'} ({one.rival_decision})",
        ]
        for one in suspects
    ]
    header = [*[unit] * has_places, *["object"] * has_names, "class", "suggested", "doubt"]
    print_table("Labels to check first", [*header, "kind", "rival"], rows, total)
