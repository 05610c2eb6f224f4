"""`discretize`: where to cut a table's numbers, and the table in ranges."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from streamred.cli.analysis.printing import print_table, say
from streamred.cli.analysis.subject import Subject, with_subject
from streamred.cli.options import JsonOption, check_target
from streamred.cli.terminal import print_json
from streamred.model.settings.whole import MDL, WholeOptions

commands = typer.Typer()


@commands.command()
@with_subject
def discretize(
    subject: Subject,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the table in ranges, as .csv or .parquet."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Cut numbers into the ranges that best tell the class, by Fayyad and Irani's MDL."""
    from streamred.batch.discretization.ranges import cuts_text
    from streamred.batch.discretization.result import Discretization
    from streamred.formats.writing import check_suffix

    if out:
        check_suffix(out)
        check_target("--out", out, *subject.files)
    data = replace(subject, whole=WholeOptions()).read()
    found = Discretization(data.cut(subject.whole.discretize or MDL))
    if out:
        found.write(out)
    if json:
        print_json(found.as_dict())
        return
    if found.cuts:
        rows = [[name, cuts_text(cuts)] for name, cuts in found.cuts.items()]
        print_table("Cuts", ["attribute", "a new range starts at"], rows)
    else:
        say("Nothing to cut: every attribute is a category, or has a radius.")
    if out:
        say(f"Wrote {out}")
