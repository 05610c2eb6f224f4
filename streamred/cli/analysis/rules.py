"""`rules`: what decides the class, in a file or a stored table."""

import sys
from typing import Annotated

import typer

from streamred.cli.analysis.subject import Subject, with_subject
from streamred.cli.options import JsonOption, TimeLimit
from streamred.cli.terminal import (
    print_json,
    progress,
    safe,
)
from streamred.model.errors import UsageError

commands = typer.Typer()


@commands.command()
@with_subject
def rules(
    subject: Subject,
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
    from streamred.cli.analysis.rule_findings import print_core_values, print_rules

    if csv and json:
        raise UsageError("--csv and --json are two formats. Choose one.")
    chosen = Algorithm.for_rules(algorithm, bool(subject.settings.cost), time_limit)
    data = subject.read(chosen)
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
