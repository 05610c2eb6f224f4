"""`send` and `watch`: a table's input and output topics."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamred.cli import terminal
from streamred.cli.options import FileArgument
from streamred.model.errors import ConfigError, DataError, StreamredError, UsageError

if TYPE_CHECKING:
    from streamred.formats.files.opening import Reader
    from streamred.formats.widening import widened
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


@commands.command()
def send(
    file: FileArgument,
    path: ConfigOption = DEFAULT_CONFIG,
    name: TableOption = None,
    per_message: Annotated[
        int, typer.Option(min=1, max=10_000, help="Send arrays of this many objects: much faster.")
    ] = 1,
) -> None:
    """Produce a file's objects to a table's input topic."""
    from streamred.config.loader import load
    from streamred.formats.files.opening import open_file
    from streamred.kafka.streams import Sender
    from streamred.model.decoded import Rejections

    config = load(path)
    name, table = config.choose(name)
    if not (topic := table.input.topic):
        raise ConfigError(f"tables.{name}.input: it reads a file. Set `input: {{topic: NAME}}`.")
    schema, reader = table.schema(), open_file(file, table)
    terminal.print_layout(reader.layout)
    _check_sendable(schema, reader, per_message)
    sent, rejections = 0, Rejections()
    with Sender(config.kafka, topic) as sender, terminal.progress("Sending", total=1) as show:
        for batch in reader.batches():
            rejections.extend(batch.rejections)
            for start in range(0, len(batch.group), _UNCONFIRMED_ROWS):
                group = widened(reader.layout, batch.group[start : start + _UNCONFIRMED_ROWS])
                _deliver(sender, _records(schema, group, reader, per_message), sent)
                sent += len(group)
            show(reader.progress or 0)
    terminal.print_rejections(rejections)
    terminal.err.print(f"Sent {sent:,} object{'s' * (sent != 1)} to {topic}.")


def _check_sendable(schema: "Schema", reader: "Reader", per_message: int) -> None:
    from streamred.model.schema import KEY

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
    from streamred.model.schema import KEY

    values = encode(schema, group, reader.texts, per_message)
    if per_message == 1 and group.ids is not None and (schema.upsert or schema.id == KEY):
        return zip(values, (text.encode() or None for text in group.ids), strict=True)
    return ((value, b"streamred send" if schema.upsert else None) for value in values)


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
    """Show a table's events, past and new."""
    import msgspec

    from streamred.cli.daemon import show_event
    from streamred.config.loader import load
    from streamred.kafka.cluster import Cluster
    from streamred.kafka.streams import follow
    from streamred.service.events import Event
    from streamred.service.names import TableNames

    config = load(path)
    names = TableNames.of(*config.choose(name))
    with Cluster.connect(config.kafka) as cluster, suppress(KeyboardInterrupt):
        if cluster.find(topic := names.output) is None:
            terminal.print_note(f"topic {topic} does not exist yet. `streamred run` creates it.")
            if until_end:
                return
        for offset, key, value in follow(cluster, topic, until_end=until_end):
            if key == names.table.encode():  # tables may share a topic
                try:
                    show_event(Event.decode(value or b""))
                except (msgspec.DecodeError, UnicodeDecodeError) as error:
                    terminal.print_note(f"offset {offset} holds no event: {error}")
