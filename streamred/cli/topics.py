"""Commands that talk to a table's topics."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from streamred.cli import terminal
from streamred.cli.options import FileArgument
from streamred.errors import ConfigError, DataError, StreamredError, UsageError

if TYPE_CHECKING:
    from streamred.engine.group import Group
    from streamred.formats.files import Reader
    from streamred.formats.schema import Schema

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
    from streamred.config import load
    from streamred.formats.files import open_file
    from streamred.service.cluster import Cluster
    from streamred.service.reading import message_schema, read_options

    config = load(path)
    name, table = config.choose(name)
    if not (topic := table.input.topic):
        raise ConfigError(f"tables.{name}.input: it reads a file. Set `input: {{topic: NAME}}`.")
    schema, reader = message_schema(table), open_file(file, read_options(table))
    terminal.print_layout(reader.layout)
    _check_sendable(schema, reader, per_message)
    with _kafka_errors(topic), Cluster.connect(config.kafka) as cluster:
        cluster.create_topics({topic: {}})

    sent, rejections = 0, []
    with (
        _producer(config.kafka) as producer,
        terminal.progress("Sending", total=1) as show_progress,
    ):
        for batch in reader.batches():
            rejections += batch.rejections
            for start in range(0, len(batch.group), _UNCONFIRMED_ROWS):
                group = batch.group[start : start + _UNCONFIRMED_ROWS]
                _deliver(producer, topic, _records(schema, group, reader, per_message), sent)
                sent += len(group)
            show_progress(reader.progress or 0)
    terminal.print_rejections(rejections)
    terminal.err.print(f"Sent {sent:,} object{'s' * (sent != 1)} to {topic}.")


@contextmanager
def _kafka_errors(topic: str) -> Iterator[None]:
    from kafka.errors import KafkaError

    try:
        yield
    except KafkaError as error:
        advice = "Check the broker, and this user's access to the topic."
        raise StreamredError(f"topic {topic}: {error}. {advice}") from None


@contextmanager
def _producer(section: dict[str, Any]) -> Iterator[Any]:
    from kafka.errors import KafkaError

    from streamred.service import clients

    producer = clients.producer({"batch_size": 256 << 10, "linger_ms": 50} | section)
    try:
        yield producer
    finally:
        with suppress(KafkaError):  # whatever is still queued has been reported as unconfirmed
            producer.close(timeout=0)


def _check_sendable(schema: "Schema", reader: "Reader", per_message: int) -> None:
    from streamred.formats.schema import KEY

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
    from streamred.formats.encoding import encode
    from streamred.formats.schema import KEY

    values = encode(schema, group, reader.texts, per_message)
    if per_message == 1 and group.ids is not None and (schema.upsert or schema.id == KEY):
        return zip(values, (text.encode() or None for text in group.ids), strict=True)
    return ((value, b"streamred send" if schema.upsert else None) for value in values)


def _deliver(
    producer: Any, topic: str, records: Iterator[tuple[bytes, bytes | None]], sent: int
) -> None:
    """Return once the broker has confirmed every record."""
    from kafka.errors import KafkaError, MessageSizeTooLargeError

    try:
        sends = [producer.send(topic, value, key) for value, key in records]
        # Left to itself it waits for ever for a dead broker, and it hides refused records.
        producer.flush(timeout=producer.config["delivery_timeout_ms"] / 1000)
        for confirmation in sends:
            confirmation.get(timeout=1)
    except KafkaError as error:
        is_size = isinstance(error, MessageSizeTooLargeError)
        raise StreamredError(
            f"topic {topic}: {str(error).rstrip('.')}. Objects confirmed: {sent:,}; later ones "
            f"may have arrived too. {'Lower --per-message.' if is_size else 'Check the broker.'}"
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
    from streamred.config import load
    from streamred.service import clients
    from streamred.service.events import Event
    from streamred.service.names import TableNames

    config = load(path)
    names = TableNames.of(*config.choose(name))
    consumer = clients.consumer(config.kafka, auto_offset_reset="earliest")
    with _kafka_errors(names.output), closing(consumer), suppress(KeyboardInterrupt):
        for record in _follow(consumer, names.output, until_end):
            if record.key == names.table.encode():  # tables may share a topic
                try:
                    show_event(Event.decode(record.value or b""))
                except msgspec.DecodeError as error:
                    terminal.print_note(f"offset {record.offset} holds no event: {error}")


def _follow(consumer: Any, topic: str, until_end: bool) -> Iterator[Any]:
    import time

    from kafka import TopicPartition

    if not consumer.partitions_for_topic(topic):
        terminal.print_note(f"topic {topic} does not exist yet. `streamred run` creates it.")
    while not (numbers := consumer.partitions_for_topic(topic)):
        if until_end:
            return
        time.sleep(0.5)
    partitions = [TopicPartition(topic, number) for number in numbers]
    consumer.assign(partitions)
    ends = consumer.end_offsets(partitions)
    while not until_end or any(consumer.position(part) < end for part, end in ends.items()):
        for records in consumer.poll(timeout_ms=200).values():
            yield from records


@commands.command()
def reset(
    start: Annotated[
        Literal["earliest", "end"],
        typer.Option("--from", help="Read the input again, or only what comes from now on."),
    ],
    path: ConfigOption = DEFAULT_CONFIG,
    name: TableOption = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Empty a table. Stop its daemon first. Its versions go on from the last."""
    from streamred.config import load
    from streamred.service import control

    config = load(path)
    name, _ = config.choose(name)
    if not yes:
        question = f"Forget every object of {name!r}, and read its input from the {start}?"
        typer.confirm(question, abort=True, err=True)
    version = control.reset(config, name, start)
    terminal.err.print(f"Emptied {name!r}. Its next event will be version {version + 1}.")


@commands.command()
def status(
    path: ConfigOption = DEFAULT_CONFIG,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show each table's owner, lag, version and reduct."""
    from rich.table import Table

    from streamred.config import load
    from streamred.service import control

    tables = control.status(load(path))
    if as_json:
        terminal.print_json(tables)
        return
    grid = Table(box=None, pad_edge=False)
    for title in "table", "owner", "state", "lag", "objects", "version", "reduct":
        is_count = title in ("lag", "objects", "version")
        grid.add_column(title, justify="right" if is_count else "left", overflow="fold")
    for row in tables:
        texts = (terminal.safe(text or "-") for text in (row.table, row.owner, row.state))
        counts = ("-" if n is None else f"{n:,}" for n in (row.lag, row.objects, row.version))
        grid.add_row(*texts, *counts, terminal.listed(row.reduct) or "-")
    terminal.out.print(grid)
    for row in tables:
        if row.problem:
            terminal.print_note(f"{row.table}: {row.problem}")
