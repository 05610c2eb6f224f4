"""`streamred init`: a configuration for data like a file's."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from streamred.cli import terminal
from streamred.cli.options import FileArgument, JsonOption, with_table_options
from streamred.model.declarations import settings_of
from streamred.model.options import TableOptions

if TYPE_CHECKING:
    from streamred.batch.dataset import Dataset
    from streamred.formats.files.opening import Reader
    from streamred.model.group import Group

commands = typer.Typer()

SAMPLE = 20_000  # rows that are reduced, so that it answers in seconds
SHOWN_CLASSES = 8
EXAMPLE_RADIUS = 0.1  # of the range of an attribute's middle half


@commands.command()
@with_table_options
def init(file: FileArgument, table: TableOptions, json: JsonOption = False) -> None:
    """Print a commented configuration for data like FILE's."""
    import yaml

    from streamred.batch.dataset import Dataset
    from streamred.config.writer import Advice, configuration
    from streamred.formats.files.opening import open_file
    from streamred.formats.schema import LoadedTable
    from streamred.model.decoded import Rejections

    reader = open_file(file, table)
    layout, comments = reader.layout, {}
    settings = table.settings(layout.schema, layout.radii)
    terminal.print_layout(layout)
    if layout.ignored:
        usual = settings_of(table)["attributes"].metadata["help"]
        comments["attributes"] = f"{usual} Left out: {terminal.listed(layout.ignored)}."
    findings, example = list[str](), dict[str, float]()
    if len(group := _sample(reader, SAMPLE)):
        data = Dataset(LoadedTable(layout, group, Rejections(), {}), settings)
        findings, example = list(_findings(data)), _example_radius(data)
    radii = layout.radii or {}
    lines = configuration(file, layout, table, Advice(comments, findings, radii, example))
    text = "".join(f"{line}\n" for line in lines)
    if json:
        terminal.print_json(yaml.safe_load(text))
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()


def _findings(data: "Dataset") -> Iterator[str]:
    """What these settings make of the file, a sentence each."""
    from streamred.batch.algorithms.catalogue import Algorithm
    from streamred.batch.reduction import Reduction
    from streamred.report import wording

    with terminal.progress("Reducing"):
        found = Reduction(data, Algorithm())
        outline = list(wording.outline(found))
    if outline:
        yield (
            f"On {found.objects:,} rows of the file, these settings give the following. A reduct "
            "is a set of attributes that tells the classes apart, with none to spare. Accuracy is "
            "the share of unseen rows that were given their own class, averaged over the classes."
        )
    yield from outline
    if evidence := found.evidence:
        recalls = (f"{name} {one.recall:.0%}" for name, one in evidence.classes.items())
        yield f"By class, the worst served first: {terminal.listed(recalls, SHOWN_CLASSES)}"
        yield from wording.held_out(evidence, data.settings.hold_out)
    for warning in found.warnings:
        terminal.print_note(warning)
        yield warning


def _example_radius(data: "Dataset") -> dict[str, float]:
    """For the first measurement that varies, in its own unit."""
    import numpy as np

    for name, values in zip(data.settings.attributes, data.source.group.lo.T, strict=True):
        if name in data.settings.categories or not len(known := values[values == values]):
            continue
        low, high = np.quantile(EXAMPLE_RADIUS * known, [0.25, 0.75], method="nearest")
        if high > low:
            return {name: float(f"{high - low:.2g}")}
    return {}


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
