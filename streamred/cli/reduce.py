"""`reduce`, `rules` and `verify`: questions about one file."""

import sys
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer

from streamred.cli.options import FileArgument, JsonOption, split_names, with_table_options
from streamred.cli.terminal import (
    print_json,
    print_layout,
    print_note,
    print_rejections,
    progress,
    safe,
)
from streamred.model.errors import UsageError
from streamred.model.options import TableOptions

if TYPE_CHECKING:
    from streamred.batch.algorithms.catalogue import Algorithm
    from streamred.batch.dataset import Dataset

commands = typer.Typer()

TimeLimit = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="For smallest: when to settle for the best so far (60)."),
]


@commands.command()
@with_table_options
def reduce(
    file: FileArgument,
    table: TableOptions,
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
    time_limit: TimeLimit = None,
    group_size: Annotated[
        int | None, typer.Option(metavar="N", help="For giar: objects in a group (10,000).")
    ] = None,
    base: Annotated[
        int | None, typer.Option(metavar="N", help="For siar and giar: objects to start from.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Find one reduct of a file: attributes that are enough, with none to spare."""
    from streamred.batch.algorithms.catalogue import Algorithm
    from streamred.batch.reduction import Reduction
    from streamred.cli.findings import print_reduction

    chosen = Algorithm(algorithm, group_size, base, time_limit)
    data = read_dataset(file, table, chosen)
    if algorithm == "granularity" and table.relation != "dominance" and not data.table.nominal:
        print_note(f"The relation is {table.relation}. For the paper's, add --relation dominance.")
    with progress("Reducing"):
        reduction = Reduction(data, chosen)
        result = reduction.as_dict(core=core, trace=trace, substitutes=substitutes)
    if json:
        print_json(result)
    else:
        print_reduction(reduction, core=core, trace=trace, substitutes=substitutes)
    for warning in reduction.warnings:
        print_note(warning)


@commands.command()
@with_table_options
def rules(
    file: FileArgument,
    table: TableOptions,
    algorithm: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose reduct to use: bgrap, or with --cost auto."),
    ] = None,
    time_limit: TimeLimit = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print the rules as CSV.")] = False,
    core_values: Annotated[
        bool, typer.Option("--core-values", help="Print only the core-value table, in full.")
    ] = False,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="Rows of each readable table; 0 for all.")
    ] = 25,
    json: JsonOption = False,
) -> None:
    """Show each object's core values, and minimal rules with their support."""
    from streamred.batch.algorithms.catalogue import Algorithm
    from streamred.batch.rules.ruleset import RuleSet
    from streamred.cli.findings import print_core_values, print_rules

    if csv and json:
        raise UsageError("--csv and --json are two formats. Choose one.")
    chosen = Algorithm.for_rules(algorithm, bool(table.cost), time_limit)
    data = read_dataset(file, table, chosen)
    with progress("Finding rules") as advance:
        found = RuleSet(data, chosen, advance)
    if json:
        print_json(found.as_dict())
    elif csv:
        lines = found.to_csv(core_values=core_values).split("\n")
        sys.stdout.buffer.write("\n".join(map(safe, lines)).encode())
    elif core_values:
        print_core_values(found, found.objects)
    else:
        print_rules(found, limit or found.objects)


@commands.command()
@with_table_options
def verify(
    file: FileArgument,
    table: TableOptions,
    reduct: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The attributes to check.")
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
    from streamred.cli.findings import print_verification

    if (reduct is None) == (result is None):
        raise UsageError("Give either --reduct, a list of attributes, or --result, a JSON file.")
    chosen, claim = Algorithm(algorithm), {} if result is None else read_result(result)
    data = read_dataset(file, table, chosen)
    with progress("Checking"):
        if reduct is None:
            verification = check_result(data, claim)
            chosen = Algorithm(claim.get("algorithm", "auto"))
        else:
            verification = check(data, split_names(reduct), chosen)
    if json:
        print_json(asdict(verification) | data.reading())
    else:
        print_verification(verification, chosen.measure.name, data.scale)
    raise typer.Exit(0 if verification else 1)


def read_dataset(file: str, table: TableOptions, algorithm: "Algorithm | None" = None) -> "Dataset":
    from streamred.batch.loading import as_dataset, read_objects

    if algorithm:
        table = replace(table, alpha=algorithm.alpha_for(table.alpha, table.size) or table.alpha)
    with progress("Reading"):
        source = read_objects(file, table)
    print_layout(source.layout)
    print_rejections(source.rejections)
    return as_dataset(source, table)
