"""`streamred init`: a configuration for data like a file's."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import typer

from streamred.cli import terminal
from streamred.cli.options import FileArgument, JsonOption, RecommendedAlpha, with_table_options
from streamred.model.declarations import settings_of
from streamred.model.options import TableOptions

if TYPE_CHECKING:
    from streamred.formats.files.opening import Reader
    from streamred.model.group import Group

commands = typer.Typer()


@commands.command()
@with_table_options
def init(
    file: FileArgument,
    table: TableOptions,
    alpha: RecommendedAlpha = None,
    json: JsonOption = False,
) -> None:
    """Print a commented configuration for data like FILE's."""
    import yaml

    from streamred.config.writer import configuration
    from streamred.formats.files.opening import open_file

    reader = open_file(file, table)
    layout, comments = reader.layout, {}
    settings = table.settings(layout.schema, layout.radii)
    terminal.print_layout(layout)
    if layout.ignored:
        usual = settings_of(table)["attributes"].metadata["help"]
        comments["attributes"] = f"{usual} Left out: {terminal.listed(layout.ignored)}."
    if alpha is None:
        from streamred.report.sweep import SAMPLE, recommend_alpha

        recommended = recommend_alpha(_sample(reader, SAMPLE), settings)
        table, comments["alpha"] = replace(table, alpha=recommended.alpha), recommended.reason
    radii = layout.radii or {}
    text = "".join(f"{line}\n" for line in configuration(file, layout, table, radii, comments))
    if json:
        terminal.print_json(yaml.safe_load(text))
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()


def _sample(reader: "Reader", size: int) -> "Group":
    """A reservoir sample of the file's rows, in their order."""
    import numpy as np

    from streamred.model.decoded import Rejections
    from streamred.model.group import Group

    random, rejections = np.random.default_rng(0), Rejections()
    kept, priorities = list[Group](), np.empty(0)
    with terminal.progress("Reading", 1.0) as advance:
        for batch in reader.batches():
            rejections.extend(batch.rejections)
            priorities = np.concatenate([priorities, random.random(len(batch.group))])
            rows = np.sort(np.argsort(priorities)[:size])
            kept, priorities = [Group.join([*kept, batch.group])[rows]], priorities[rows]
            advance(reader.progress or 0)
    terminal.print_rejections(rejections)
    return kept[0]
