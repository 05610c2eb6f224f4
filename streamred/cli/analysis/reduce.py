"""`reduce` and `verify`: questions about one file, or one stored table."""

from dataclasses import asdict
from typing import Annotated

import typer

from streamred.cli.analysis.subject import StoredTable, Subject, with_subject
from streamred.cli.options import JsonOption, split_names
from streamred.cli.terminal import (
    print_json,
    print_note,
    progress,
)
from streamred.model.errors import UsageError

commands = typer.Typer()

_OF_THE_SCALE = "alpha", "radius", "tolerance"


@commands.command()
@with_subject
def reduce(
    subject: Subject,
    algorithm: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="auto, smallest, or as published: "
            "car, siar, giar, cear, granularity, mag-qpr, bgrap, bgrag.",
        ),
    ] = "auto",
    trace: Annotated[bool, typer.Option("--trace", help="Show rounds and significances.")] = False,
    core: Annotated[bool, typer.Option("--core", help="Show what every reduct has.")] = False,
    substitutes: Annotated[
        bool, typer.Option("--substitutes", help="Show what could replace each attribute.")
    ] = False,
    list_all: Annotated[
        bool, typer.Option("--all", help="List every reduct, shortest first.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="For --all: the most to list (1,000); 0 is all.")
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="For --all and smallest: when to stop looking (60)."),
    ] = None,
    group_size: Annotated[
        int | None, typer.Option(metavar="N", help="For giar: objects in a group (10,000).")
    ] = None,
    base: Annotated[
        int | None, typer.Option(metavar="N", help="For siar and giar: objects to start from.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Find a reduct of a file or a table: attributes that are enough, with none to spare."""
    from streamred.batch.algorithms.catalogue import Algorithm
    from streamred.batch.listing import Listing
    from streamred.batch.reduction import Reduction
    from streamred.cli.analysis.findings import print_caveat, print_listing, print_reduction

    if limit is not None and not list_all:
        raise UsageError("--limit is for the list of reducts. Add --all, or leave it out.")
    listing = Listing(limit, time_limit) if list_all else None
    if listing:
        chosen = listing.algorithm(algorithm, group_size, base)
    else:
        chosen = Algorithm(algorithm, group_size, base, time_limit)
    data = subject.read(chosen)
    relation = data.settings.relation
    if algorithm == "granularity" and relation != "dominance" and not data.table.nominal:
        print_note(f"The relation is {relation}. For the paper's, add --relation dominance.")
    with progress("Listing reducts" if list_all else "Reducing"):
        listed = listing.of(data, chosen) if listing else None
        reduction = listed.default if listed else Reduction(data, chosen)
        result = (listed or reduction).as_dict(core=core, trace=trace, substitutes=substitutes)
    if json:
        print_json(result)
    else:
        print_reduction(reduction, core=core, trace=trace, substitutes=substitutes)
        if listed:
            print_listing(listed, whole=limit is not None)
        elif reduction.is_fitted:
            print_caveat()
    for warning in reduction.warnings:
        print_note(warning)


@commands.command()
@with_subject
def verify(
    subject: Subject,
    reduct: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="The attributes to check. Default: a table's own."),
    ] = None,
    result: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Or check a result or an event, at its own scale."),
    ] = None,
    algorithm: Annotated[
        str, typer.Option(metavar="NAME", help="Check the measure that this algorithm preserves.")
    ] = "auto",
    json: JsonOption = False,
) -> None:
    """Check that some attributes are a reduct. If not, show why and exit with 1."""
    from streamred.batch.algorithms.catalogue import Algorithm
    from streamred.batch.verification import check, check_result, read_result
    from streamred.cli.analysis.findings import print_verification

    table = subject if isinstance(subject, StoredTable) and result is None else None
    if (reduct is None) == (result is None) and not table:
        raise UsageError("Give either --reduct, a list of attributes, or --result, a JSON file.")
    chosen, claim = Algorithm(algorithm), {} if result is None else read_result(result)
    data, names, has_scale = subject.read(chosen), split_names(reduct or []), result is not None
    if table:
        step = table.held.step
        names = tuple(step.reduct) if reduct is None else names
        claim = {"reduct": names, "scale": step.scale, "version": step.version}
        has_scale = algorithm == "auto" and table.overrides.keys().isdisjoint(_OF_THE_SCALE)
    with progress("Checking"):
        if has_scale:
            verification = check_result(data, claim)
            chosen = Algorithm(claim.get("algorithm", "auto"))
        else:
            verification = check(data, names, chosen)
    if json:
        print_json(asdict(verification) | data.reading())
    else:
        print_verification(verification, chosen.measure.name, data.scale)
    raise typer.Exit(0 if verification else 1)
