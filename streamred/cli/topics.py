"""`send` and `watch`: a table's input and output topics."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice, repeat
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamred.cli import terminal
from streamred.cli.options import FileArgument
from streamred.model.errors import ConfigError, DataError, StreamredError, UsageError
from streamred.model.schema import KEY, STANDARD_INPUT

if TYPE_CHECKING:
    from streamred.config.model import TableConfig
    from streamred.formats.files.opening import Reader
    from streamred.kafka.streams import Sender
    from streamred.model.group import Group
    from streamred.model.schema import Schema

commands = typer.Typer()

ConfigOption = Annotated[Path, typer.Option("--config", metavar="FILE", help="The configuration.")]
TableOption = Annotated[
    str | None, typer.Option("--table", metavar="NAME", help="Needed if there are several.")
]
DEFAULT_CONFIG = Path("config.yaml")

_UNCONFIRMED_ROWS = 20_000
_ONE_KEY = b"streamred send"  # it keeps rows in order where their ids cannot

# Values and keys, how many rows they hold, and the share of the file that has been read.
Part = tuple[Iterator[tuple[bytes, bytes | None]], int, float]


@commands.command()
def send(
    file: FileArgument,
    path: ConfigOption = DEFAULT_CONFIG,
    name: TableOption = None,
    per_message: Annotated[
        int, typer.Option(min=1, max=10_000, help="Send arrays of this many objects: much faster.")
    ] = 1,
    raw: Annotated[
        bool, typer.Option("--raw", help="Pass JSON lines on unread, as is done for nested ones.")
    ] = False,
    labels: Annotated[
        bool, typer.Option("--labels", help="FILE is a log of spans, for the topic of `labels`.")
    ] = False,
) -> None:
    """Produce a file's objects or readings to a table's input topic."""
    from streamred.config.loader import load
    from streamred.kafka.streams import Sender

    config = load(path)
    name, table = config.choose(name)
    source = (table.labels.input if table.labels else None) if labels else table.input
    if not (source and (topic := source.topic)):
        place = f"tables.{name}.{'labels.' * labels}input"
        raise ConfigError(f"{place}: it is no topic. Set `input: {{topic: NAME}}`.")
    if labels:
        unit, parts = "span", _spans(file, table)
    elif lines := _lines_to_pass_on(file, table, raw):
        unit, parts = "line", _raw_records(lines, table, per_message)
    else:
        unit, parts = "reading" if table.readings else "object", _objects(file, table, per_message)
    sent, first = 0, list(islice(parts, 1))  # a file that cannot be read creates no topic
    with Sender(config.kafka, topic) as sender, terminal.progress("Sending", total=1) as show:
        for records, count, progress in chain(first, parts):
            _deliver(sender, records, sent)
            sent += count
            show(progress)
    terminal.err.print(f"Sent {sent:,} {unit}{'s' * (sent != 1)} to {topic}.")


def _objects(file: str, table: "TableConfig", per_message: int) -> Iterator[Part]:
    from streamred.formats.files.opening import open_file
    from streamred.formats.widening import widened
    from streamred.model.decoded import Rejections

    schema, reader, rejections = table.schema(), open_file(file, table), Rejections()
    terminal.print_layout(reader.layout)
    _check_sendable(schema, reader, per_message)
    for batch in reader.batches():
        rejections.extend(batch.rejections)
        for start in range(0, len(batch.group), _UNCONFIRMED_ROWS):
            group = widened(reader.layout, batch.group[start : start + _UNCONFIRMED_ROWS])
            yield _records(schema, group, reader, per_message), len(group), reader.progress or 0
    terminal.print_rejections(rejections)


def _spans(file: str, table: "TableConfig") -> Iterator[Part]:
    from streamred.formats.files.logs import read_log
    from streamred.formats.messages.encoding import encode_spans
    from streamred.model.decoded import Rejections
    from streamred.model.settings.readings import Labels

    labels = table.labels or Labels()
    in_key: Any = {role: None for role in ("by", "id") if getattr(labels, role) == KEY}
    log = read_log(file, replace(labels, **in_key), labels.by)
    terminal.print_rejections(Rejections(log.rejections))
    yield encode_spans(labels, log.spans), len(log.spans), 1.0


def _lines_to_pass_on(
    file: str, table: "TableConfig", is_asked: bool
) -> Iterator[tuple[list[bytes], float]] | None:
    """Those of readings, nested fields and envelopes, in batches with the share read so far."""
    from streamred.formats.files.jsonlines import has_wrapping, json_messages, lines_of
    from streamred.formats.files.sources import Json, open_source
    from streamred.formats.files.streams import Input, arriving_lines

    schema = table.schema()
    if schema.id == KEY and is_asked:
        raise UsageError("--raw: the table reads the Kafka key, and a line has none.")
    is_wanted = is_asked or schema.raw or bool(schema.paths)
    if schema.id == KEY:
        return None
    if file == STANDARD_INPUT:  # which cannot be read twice
        return ((lines, 0.0) for _, lines in lines_of(arriving_lines())) if is_wanted else None
    if not (is_asked or Path(file).is_file()):
        return None
    if not isinstance(source := open_source(opened := Input(file), table), Json):
        if is_asked:
            raise UsageError(f"--raw: {file} is not JSON. Leave the option out.")
        return None
    batches = json_messages(opened, source.encoding)[1]
    if not (is_wanted or has_wrapping(next(iter(batches()))[1][:1], table)):
        return None
    return ((lines, opened.progress) for _, lines in batches())


def _raw_records(
    batches: Iterator[tuple[list[bytes], float]], table: "TableConfig", per_message: int
) -> Iterator[Part]:
    from streamred.formats.messages.encoding import arrays
    from streamred.formats.messages.unpacking import are_objects

    key = _ONE_KEY if table.upsert else None
    for lines, progress in batches:
        values = lines
        if per_message > 1:  # a line that is no object goes alone, or it would spoil its array
            runs = groupby(zip(lines, are_objects(lines), strict=True), itemgetter(1))
            sized = (([line for line, _ in run], per_message if good else 1) for good, run in runs)
            values = [value for run, size in sized for value in arrays(run, size)]
        yield zip(values, repeat(key)), len(lines), progress


def _check_sendable(schema: "Schema", reader: "Reader", per_message: int) -> None:
    found = reader.layout.schema
    if text := [name for name in found.categories if name not in schema.categories]:
        raise DataError(
            f"{reader.layout.source}: {text[0]!r} holds text, and the table takes it as a number. "
            "List it under `categories`."
        )
    if schema.id == KEY and found.id is None:
        raise DataError(f"{reader.layout.source}: the Kafka keys need a column named 'id'.")
    if schema.id == KEY and per_message > 1:
        raise UsageError(
            "--per-message: the table's id is the Kafka key, so each object needs a message."
        )


def _records(
    schema: "Schema", group: "Group", reader: "Reader", per_message: int
) -> Iterator[tuple[bytes, bytes | None]]:
    """Values and keys. Rows that replace one another share a key, and so stay in order."""
    from streamred.formats.messages.encoding import encode

    values = encode(schema, group, reader.texts, per_message)
    if (
        per_message == 1
        and group.ids is not None
        and (schema.upsert or schema.raw or schema.id == KEY)
    ):
        return zip(values, (text.encode() or None for text in group.ids), strict=True)
    return ((value, _ONE_KEY if schema.upsert else None) for value in values)


def _deliver(sender: "Sender", records: Iterator[tuple[bytes, bytes | None]], sent: int) -> None:
    from streamred.kafka.errors import KafkaError, LoginError, RecordTooLargeError, RetriableError

    try:
        sender.deliver(records)
    except LoginError:
        raise
    except KafkaError as error:
        advice = " Or lower --per-message." * isinstance(error, RecordTooLargeError)
        advice += " Check the broker." * isinstance(error, RetriableError)
        raise StreamredError(
            f"{error}{advice} Objects confirmed: {sent:,}; later ones may have arrived too."
        ) from None


@commands.command()
def watch(
    path: ConfigOption = DEFAULT_CONFIG,
    name: TableOption = None,
    until_end: Annotated[
        bool, typer.Option("--until-end", help="Stop after the events published so far.")
    ] = False,
) -> None:
    """Show a table's events, past and new: explained on a terminal, and else as JSON."""
    import msgspec

    from streamred.cli.daemon import show_event
    from streamred.cli.versions import print_version
    from streamred.config.loader import load
    from streamred.kafka.cluster import Cluster
    from streamred.kafka.streams import follow
    from streamred.service.events import Event
    from streamred.service.names import TableNames

    config = load(path)
    names = TableNames.of(*config.choose(name))
    explain = partial(print_version, pairs={}, dated=True)  # events hold no values
    with Cluster.connect(config.kafka) as cluster, suppress(KeyboardInterrupt):
        if cluster.find(topic := names.output) is None:
            terminal.print_note(f"topic {topic} does not exist yet. `streamred run` creates it.")
            if until_end:
                return
        for offset, key, value in follow(cluster, topic, until_end=until_end):
            if key == names.table.encode():  # tables may share a topic
                try:
                    show_event(Event.decode(value or b""), explain)
                except (msgspec.DecodeError, UnicodeDecodeError) as error:
                    terminal.print_note(f"offset {offset} holds no event: {error}")
