"""The daemon's configuration: its shape and its checks."""

from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any

from streamred.model.errors import ConfigError, suggestion
from streamred.model.schema import KEY, STANDARD_INPUT
from streamred.model.settings.inputs import Input as Input
from streamred.model.settings.inputs import RegistryConfig, check_kafka_name
from streamred.model.settings.reduct import Seconds
from streamred.model.settings.table import TableOptions

MAX_GROUP_SIZE = 1_000_000  # a group is held whole in memory until it is applied
MAX_NAME_LENGTH = 100  # a table's name becomes part of topics' and folders' names
MIN_TOKEN_LENGTH = 16  # nothing limits how fast tokens can be tried


@dataclass(frozen=True)
class Destination:
    topic: str

    def __post_init__(self) -> None:
        check_kafka_name("topic", self.topic)


@dataclass(frozen=True)
class Grouping:
    size: int = 10_000
    wait: Seconds = 1.0

    def __post_init__(self) -> None:
        if not 1 <= self.size <= MAX_GROUP_SIZE:
            raise ConfigError(f"size: {self.size} is out of range. Use 1 to {MAX_GROUP_SIZE:,}.")


@dataclass(frozen=True, kw_only=True)
class TableConfig(TableOptions):
    """A table's settings, and what only the daemon needs to know of it."""

    input: Input
    output: Destination | None = None  # None is standard output
    dead_letters: Destination | None = None
    group: Grouping = field(default_factory=Grouping)
    max_objects: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_route()
        self._check_input()
        self._check_labels()
        if self.attributes:  # otherwise the file's reader finds them
            self._check_attributes()
        if self.max_objects is not None and self.max_objects < 1:
            raise ConfigError(f"max_objects: {self.max_objects} holds nothing. Use 1 or more.")

    def _check_route(self) -> None:
        if self.output and not self.input.topic:
            raise ConfigError(
                "output: a topic output needs a topic input. Remove `output` to print the "
                "events, or read a topic and fill it with `streamred send FILE`."
            )
        if self.dead_letters and not self.output:
            raise ConfigError("dead_letters: this needs a topic output. Set `output` too.")
        if self.output and self.dead_letters == self.output:
            raise ConfigError("dead_letters: this is the output topic. Name another.")

    def _check_input(self) -> None:
        if self.input.topic and not self.attributes:
            raise ConfigError("attributes: a topic input needs them. List the fields to read.")
        if self.input.topic and self.upsert and self.id is None:
            raise ConfigError('upsert: this needs ids. Set `id` to a field, or to "@key".')
        if self.input.file and self.id == KEY:
            raise ConfigError("id: a file has no Kafka key. Name a column.")
        if self.input.file and self.readings and self.readings.by == KEY:
            raise ConfigError("readings.by: a file has no Kafka key. Name a column.")
        if self.input.file and self.window and self.window.age and not (self.time or self.readings):
            raise ConfigError("time: an age window on a file needs it. Name the column of times.")
        if self.input.topic and self.widen:
            raise ConfigError("widen: a topic's spread is not known beforehand. Use `radius`.")

    def _check_labels(self) -> None:
        if not self.labels:
            return
        if (log := self.labels.input) is None:
            raise ConfigError("labels.input: missing. Give the log's `topic` or `file`.")
        if log.file == STANDARD_INPUT:
            raise ConfigError("labels.input: a log cannot be standard input. Name a file.")
        if log.topic and not self.input.topic:
            raise ConfigError("labels.input: the readings are a file, so the log must be one too.")
        if log.file and KEY in (self.labels.by, self.labels.id):
            raise ConfigError("labels: a file has no Kafka key. Name a column.")
        window, default = self.window, self.labels.default
        if default and window and not window.per_class and self.labels.wait >= (window.age or inf):
            raise ConfigError(
                f"labels.wait: a window would be too old for the table by the time that it gets "
                f"the class {default!r}. Make this shorter than `window.age`."
            )
        written = (self.output.topic, rejects_topic(self)) if self.output else ()
        if log.topic and log.topic in (self.input.topic, *written):
            raise ConfigError("labels.input: the table uses this topic already. Name another.")

    def _check_attributes(self) -> None:
        self.settings(schema := self.schema())
        if (decision := schema.decision) in map(schema.path, schema.attributes):
            raise ConfigError(f"attributes: {decision!r} is the class. Take it off this list.")


@dataclass(frozen=True)
class SnapshotsConfig:
    path: str = "state"  # a folder, absolute once loaded, or an object store's URL
    every: Seconds = 60.0
    options: dict[str, str] = field(default_factory=dict, repr=False)  # for the object store


@dataclass(frozen=True)
class HttpConfig:
    host: str = "127.0.0.1"
    port: int = 9464
    token: str | None = field(default=None, repr=False)  # lets the page show objects' values

    def __post_init__(self) -> None:
        if self.token is not None and len(self.token) < MIN_TOKEN_LENGTH:
            raise ConfigError(
                f"token: it could be guessed. Use at least {MIN_TOKEN_LENGTH} characters, "
                "as from `openssl rand -hex 16`."
            )
        if not 0 <= self.port <= 65535:
            raise ConfigError(f"port: {self.port} is out of range. Use 1 to 65535, or 0 for any.")


@dataclass(frozen=True)
class FleetConfig:
    name: str | None = None  # None derives it from the output topics
    instance: str | None = None  # None derives it from the host and the file's path

    def __post_init__(self) -> None:
        for setting, name in vars(self).items():
            check_kafka_name(setting, name)


@dataclass(frozen=True, kw_only=True)
class Servers:
    # As written, so mostly text; kafka/clients.py checks the keys and types the values.
    kafka: dict[str, Any] = field(default_factory=dict, repr=False)
    schema_registry: RegistryConfig | None = None


@dataclass(frozen=True, kw_only=True)
class Config(Servers):
    tables: dict[str, TableConfig]
    snapshots: SnapshotsConfig = field(default_factory=SnapshotsConfig)
    http: HttpConfig | None = None
    fleet: FleetConfig = field(default_factory=FleetConfig)
    path: Path = field(default=Path("config.yaml"), metadata={"setting": False})

    def __post_init__(self) -> None:
        if not self.tables:
            raise ConfigError("tables: there is none. `streamred init FILE` writes one for you.")
        for name, table in self.tables.items():
            if not (1 <= len(name) <= MAX_NAME_LENGTH and name.isprintable()):
                raise ConfigError(f"tables: name each with 1 to {MAX_NAME_LENGTH} characters.")
            if table.input.topic and not self.kafka.get("bootstrap_servers"):
                raise ConfigError(
                    f"kafka.bootstrap_servers: missing, and table {name!r} reads a topic. "
                    "Give a broker's address, such as localhost:9092."
                )
            if table.output and table.input.topic in (table.output.topic, rejects_topic(table)):
                raise ConfigError(f"tables.{name}.input: the table also writes to this topic.")
        if sum(table.input.file == STANDARD_INPUT for table in self.tables.values()) > 1:
            raise ConfigError("tables: only one can read standard input.")

    def served_http(self) -> HttpConfig | None:
        """Unasked, it is served only where a table writes to a topic."""
        return self.http or (HttpConfig() if any(t.output for t in self.tables.values()) else None)

    def choose(self, name: str | None) -> tuple[str, TableConfig]:
        """The table that `--table` names, which may be left out where there is only one."""
        if name is None and len(self.tables) == 1:
            [name] = self.tables
        if name is None or name not in self.tables:
            problem = "say which table" if name is None else f"there is no table {name!r}"
            raise ConfigError(f"--table: {problem}. {suggestion(name or '', self.tables)}")
        return name, self.tables[name]


def rejects_topic(table: TableConfig) -> str | None:
    """Where the table's dead letters go, if it writes to topics."""
    if table.dead_letters:
        return table.dead_letters.topic
    return f"{table.output.topic}.rejected" if table.output else None
