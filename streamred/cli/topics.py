"""`send` and `watch`: a table's input and output topics."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamred.cli import terminal
from streamred.cli.options import FileArgument
from streamred.model.errors import ConfigError, DataError, StreamredError, UsageError

if TYPE_CHECKING:
    from streamred.formats.files.opening import Reader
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
    from streamred.config.reading import message_schema, read_options
    from streamred.formats.files.opening import open_file
    from streamred.kafka.cluster import Cluster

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

    from streamred.kafka import clients

    producer = clients.producer({"batch_size": 256 << 10, "linger_ms": 50} | section)
    try:
        yield producer
    finally:
        with suppress(KafkaError):  # whatever is still queued has been reported as unconfirmed
            producer.close(timeout=0)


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
    from streamred.config.loader import load
    from streamred.kafka import clients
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
