"""`streamred init`: a configuration for data like a file's or a topic's."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamred.cli import terminal
from streamred.cli.options import FILE_HELP, JsonOption, with_table_options
from streamred.model.errors import UsageError
from streamred.model.settings.declarations import settings_of
from streamred.model.settings.table import TableOptions

if TYPE_CHECKING:
    from streamred.batch.dataset import Dataset
    from streamred.config.writer import Advice
    from streamred.formats.files.opening import Reader
    from streamred.formats.schema import Layout
    from streamred.model.group import Group

commands = typer.Typer()

SAMPLE = 20_000  # rows that are reduced, so that it answers in seconds
SHOWN_CLASSES = 8
EXAMPLE_RADIUS = 0.1  # of the range of an attribute's middle half
_TOPIC = "From a topic"


def _topic_option(help: str, metavar: str = "NAME") -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=_TOPIC)


@commands.command()
@with_table_options
def init(
    given: dict[str, Any],
    file: Annotated[str | None, typer.Argument(metavar="FILE", help=FILE_HELP)] = None,
    json: JsonOption = False,
    topic: Annotated[str | None, _topic_option("Sample this topic, in place of a file.")] = None,
    labels_topic: Annotated[str | None, _topic_option("The topic with the log of spans.")] = None,
    bootstrap_servers: Annotated[
        str | None, _topic_option("Default: localhost:9092.", "HOST:PORT")
    ] = None,
    schema_registry: Annotated[str | None, _topic_option("For framed messages.", "URL")] = None,
    config: Annotated[
        Path | None,
        _topic_option("Copy `kafka` and `schema_registry` from this configuration.", "FILE"),
    ] = None,
) -> None:
    """Print a commented configuration for data like FILE's, or a topic's.

    It recognises raw readings and proposes windows for them, unless --every is none.
    """
    import yaml

    from streamred.cli import samples
    from streamred.config.proposal import for_topic, propose, with_log_topic
    from streamred.config.writer import configuration
    from streamred.model.settings.inputs import Input

    if (file is None) == (topic is None):
        raise UsageError("Name either a FILE or a --topic.")
    if file is not None and (labels_topic or bootstrap_servers or schema_registry or config):
        raise UsageError("The options that name servers and topics need --topic, and no FILE.")
    if labels_topic and (given["labels"] or given["decision"]):
        raise UsageError("--labels-topic: the class comes from one place. Leave out the other.")
    source, sections = Input(topic, file), dict[str, Any]()
    with samples.Scratch() as scratch:
        if topic is None:
            path, sample = scratch.of_file(str(file), given)
            table, shape = propose(path, sample, given)
        else:
            servers, sections = samples.servers(config, bootstrap_servers, schema_registry)
            path, sample = scratch.of_topic(servers, topic)
            if labels_topic and (log := scratch.of_log(servers, labels_topic)):
                given = given | {"labels": log}
            elif labels_topic:
                given = given | {"decision": ""}  # so that none is looked for
            table, shape = propose(path, sample, given, labels_topic or f"{topic}-labels")
        if shape:
            terminal.err.print(shape)
        layout, advice = _study(path, table, scratch.name_of(path))
    table = for_topic(with_log_topic(table, labels_topic) if labels_topic else table)
    text = "".join(f"{line}\n" for line in configuration(source, layout, table, advice, sections))
    if json:
        terminal.print_json(yaml.safe_load(text))
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()


def _study(path: str, table: TableOptions, name: str) -> tuple["Layout", "Advice"]:
    """How the data is read with these settings, and what they make of it."""
    from streamred.batch.loading import as_dataset, read_objects
    from streamred.config.proposal import layout_for_topic
    from streamred.config.writer import Advice
    from streamred.formats.files.opening import open_file
    from streamred.formats.schema import LoadedTable
    from streamred.model.decoded import Rejections

    comments, log = {}, table.labels and table.labels.input
    if table.readings and not (log and log.topic):
        windows = read_objects(path, table)
        layout, group = windows.layout, windows.group[:: len(windows.group) // SAMPLE + 1]
        terminal.print_layout(layout := layout_for_topic(replace(layout, source=name)))
        terminal.print_rejections(windows.rejections)
    else:
        layout = (reader := open_file(path, table)).layout
        table.settings(layout.schema)  # a bad setting shows before the reading
        terminal.print_layout(layout := layout_for_topic(replace(layout, source=name)))
        group = _sample(reader, SAMPLE)
    if log and log.topic:
        terminal.print_note(
            f"The classes are to come from a log of spans on topic {log.topic}. Check the fields "
            "under `labels`, which are only the usual ones. `send --labels FILE` sends a log."
        )
    if layout.ignored:
        usual = settings_of(table)["attributes"].metadata["help"]
        comments["attributes"] = f"{usual} Left out: {terminal.listed(layout.ignored)}."
    findings, example = list[str](), dict[str, float]()
    if len(group) and not (log and log.topic):
        data = as_dataset(LoadedTable(layout, group, Rejections(), {}), table)
        findings, example = list(_findings(data)), _example_radius(data)
    return layout, Advice(comments, findings, layout.radii or {}, example)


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
            f"On {found.objects:,} sampled objects, these settings give the following. A reduct "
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
