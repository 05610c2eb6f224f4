"""The daemon's configuration: its shape, its checks, and reading it from YAML.

An error names the setting's place. It never quotes a value of `kafka` or `snapshots`, nor the
file's text, since those may hold secrets.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from math import inf
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, NewType, Union, get_args, get_origin, get_type_hints

import msgspec
import yaml

from streamred.engine.settings import Settings, Window
from streamred.errors import ConfigError, UsageError, suggestion
from streamred.formats.streams import STANDARD_INPUT

Seconds = NewType("Seconds", float)  # written as 250ms, 30s, 5m, 12h, 7d, or in bare seconds

MAX_GROUP_SIZE = 1_000_000
MAX_NAME_LENGTH = 100

_SECONDS_PER = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_EXPECTED = {int: "a whole number", float: "a number", bool: "true or false", str: "one value"}


def _check_kafka_name(setting: str, name: str | None) -> None:
    # Kafka allows 249 characters; the rest is left for the names derived from this one.
    if name is not None and not re.fullmatch(r"(?!\.\.?$)[A-Za-z0-9._-]{1,200}", name):
        raise ConfigError(f"{setting}: use 1 to 200 ASCII letters, digits, '.', '_' and '-'.")


@dataclass(frozen=True)
class Destination:
    topic: str

    def __post_init__(self) -> None:
        _check_kafka_name("topic", self.topic)


@dataclass(frozen=True)
class Input:
    topic: str | None = None
    file: str | None = None  # absolute once loaded, or STANDARD_INPUT

    def __post_init__(self) -> None:
        if (self.topic is None) == (self.file is None):
            raise ConfigError("topic: give either `topic` or `file`.")
        _check_kafka_name("topic", self.topic)


@dataclass(frozen=True)
class Grouping:
    size: int = 10_000
    wait: Seconds = Seconds(1.0)

    def __post_init__(self) -> None:
        if not 1 <= self.size <= MAX_GROUP_SIZE:
            raise ConfigError(f"size: {self.size} is out of range. Use 1 to {MAX_GROUP_SIZE:,}.")


@dataclass(frozen=True)
class WindowConfig:
    objects: int | None = None
    age: Seconds | None = None
    per_class: bool = False


@dataclass(frozen=True, kw_only=True)
class TableConfig:
    input: Input
    output: Destination | None = None  # None is standard output
    dead_letters: Destination | None = None
    attributes: tuple[str, ...] | None = None  # None leaves them to the file's reader
    categories: tuple[str, ...] = ()
    decision: str | None = None  # None is `decision`, or else a file's last column
    id: str | None = None
    time: str | None = None
    max_missing: float = 0.5
    # These say how to read a file, as the options of the same names do.
    intervals: dict[str, tuple[str, ...]] = field(default_factory=dict)
    widen: float | None = None
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    sheet: str | None = None
    relation: str = "jaccard"
    alpha: float = 0.8
    group: Grouping = field(default_factory=Grouping)
    max_objects: int | None = None
    window: WindowConfig | None = None
    upsert: bool = False
    radius: dict[str, float] = field(default_factory=dict)
    tolerance: float = 0.0
    keep: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    cost: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._check_route()
        self._check_fields()
        if not 0 <= self.max_missing <= 1:
            raise ConfigError(f"max_missing: {self.max_missing} is out of range. Use 0 to 1.")
        if self.max_objects is not None and self.max_objects < 1:
            raise ConfigError(f"max_objects: {self.max_objects} holds nothing. Use 1 or more.")
        # A file's attributes are not known yet, so stand-ins let the other settings be checked.
        stand_ins = dict.fromkeys(["", *self.radius, *self.keep, *self.exclude, *self.cost])
        self.settings(list(stand_ins) if self.attributes is None else self.attributes)

    def settings(self, attributes: Sequence[str]) -> Settings:
        """The engine's settings for these attributes."""
        shared = {f.name: getattr(self, f.name) for f in fields(Settings)}
        shared["attributes"] = tuple(attributes)
        shared["window"] = Window(**vars(self.window)) if self.window else None
        return Settings(**shared)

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
        if self.input.topic and self.attributes is None:
            raise ConfigError("attributes: a topic input needs them. List the fields to read.")

    def _check_fields(self) -> None:
        if self.input.topic and self.upsert and self.id is None:
            raise ConfigError('upsert: this needs ids. Set `id` to a field, or to "@key".')
        if self.input.file and self.id == "@key":
            raise ConfigError("id: a file has no Kafka key. Name a column.")
        if self.input.file and self.window and self.window.age and self.time is None:
            raise ConfigError("time: an age window on a file needs it. Name the column of times.")
        if self.widen is not None and not 0 <= self.widen < inf:
            raise ConfigError(f"widen: {self.widen} is out of range. Use a finite number from 0.")
        if self.input.topic and self.widen:
            raise ConfigError("widen: a topic's spread is not known beforehand. Use `radius`.")
        for name, columns in self.intervals.items():
            if len(columns) != 2:
                raise ConfigError(f"intervals.{name}: name two columns, as in [low, high].")
        if self.attributes is None:
            return
        for name in self.categories:
            if name not in self.attributes:
                hint = suggestion(name, self.attributes)
                raise ConfigError(f"categories: {name!r} is not an attribute. {hint}")
            if name in self.radius:
                raise ConfigError(f"radius: {name!r} is a category, which has no width.")
        if (decision := self.decision or "decision") in self.attributes:
            raise ConfigError(f"attributes: {decision!r} is the class. Take it off this list.")


@dataclass(frozen=True)
class SnapshotsConfig:
    path: str = "state"  # a folder, absolute once loaded, or an object store's URL
    every: Seconds = Seconds(60.0)
    options: dict[str, str] = field(default_factory=dict, repr=False)  # for the object store


@dataclass(frozen=True)
class HttpConfig:
    host: str = "127.0.0.1"
    port: int = 9464

    def __post_init__(self) -> None:
        if not 0 <= self.port <= 65535:
            raise ConfigError(f"port: {self.port} is out of range. Use 1 to 65535, or 0 for any.")


@dataclass(frozen=True)
class FleetConfig:
    name: str | None = None  # None derives it from the output topics
    instance: str | None = None  # None derives it from the host and the file's path

    def __post_init__(self) -> None:
        for setting, name in vars(self).items():
            _check_kafka_name(setting, name)


@dataclass(frozen=True, kw_only=True)
class Config:
    tables: dict[str, TableConfig]
    # As written, so mostly text; service/clients.py checks the keys and types the values.
    kafka: dict[str, Any] = field(default_factory=dict, repr=False)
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


def load(path: str | Path) -> Config:
    """Read and check a configuration file."""
    try:
        with Path(path).open("rb") as file:
            document = yaml.load(file, _TextLoader)
    except OSError as error:
        raise ConfigError(
            f"{path}: {error.strerror}. Name a configuration file, or write one with "
            "`streamred init FILE > config.yaml`."
        ) from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}, column {mark.column + 1}" if mark else "the file"
        raise ConfigError(
            f"{path}: {where} is not valid YAML. Save it as UTF-8, indent with spaces, and quote "
            'values that hold special characters, as in "@key" or {topic: "${TOPIC}"}.'
        ) from None
    with placed(f"{path}: "):
        return _anchored(_build(Config, document, ""), Path(path).absolute())


@contextmanager
def placed(prefix: str) -> Iterator[None]:
    """Put the enclosing place before the setting that an error starts with."""
    try:
        yield
    except (ConfigError, UsageError) as error:
        raise ConfigError(f"{prefix}{error}") from None


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text, so that a sensor called `no` or a password `0123` survives."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                where = f"{self.name}: line {key.start_mark.line + 1}"
                raise ConfigError(f"{where}: {name!r} is set twice. Keep one.")
            seen.add(name)
        return node


def _anchored(config: Config, path: Path) -> Config:
    """The same, with relative paths starting at the configuration file."""

    def absolute(name: str, place: str) -> str:
        is_local = name != STANDARD_INPUT and "://" not in name
        try:
            return str(path.parent / Path(name).expanduser()) if is_local else name
        except RuntimeError:
            raise ConfigError(f"{place}: its ~ names no home folder. Give the full path.") from None

    tables = {
        name: replace(table, input=Input(file=absolute(file, f"tables.{name}.input.file")))
        for name, table in config.tables.items()
        if (file := table.input.file)
    }
    kafka = {
        key: absolute(value, f"kafka.{key}")
        for key, value in config.kafka.items()
        if key.endswith("file") and isinstance(value, str)
    }
    snapshots = replace(config.snapshots, path=absolute(config.snapshots.path, "snapshots.path"))
    tables, kafka = config.tables | tables, config.kafka | kafka
    return replace(config, tables=tables, kafka=kafka, snapshots=snapshots, path=path)


def _build(kind: Any, value: Any, place: str) -> Any:
    """`value`, as YAML gave it, turned into the type `kind`."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        [kind] = (part for part in parts if part is not NoneType)
        return _build(kind, value, place)
    if is_dataclass(kind):
        return _build_section(kind, _mapping(value, place), place)
    if origin is dict:
        items = _mapping(value, place).items()
        return {key: _build(parts[1], item, f"{place}.{key}") for key, item in items}
    if origin is tuple:
        if not isinstance(value, list):
            raise ConfigError(f"{place}: expected a list, such as [a, b].")
        return tuple(_build(parts[0], item, f"{place}[{i}]") for i, item in enumerate(value))
    if kind is Any and isinstance(value, list):
        return list(_build(tuple[str, ...], value, place))
    if isinstance(value, str):
        value = _expanded(value, place)
    return _seconds(value, place) if kind is Seconds else scalar(kind, value, place)


def _build_section(kind: Any, given: dict[str, Any], place: str) -> Any:
    prefix = f"{place}." if place else ""
    known = {f.name: f for f in fields(kind) if f.metadata.get("setting", True)}
    for key in given:
        if key not in known:
            raise ConfigError(f"{prefix}{key}: unknown setting. {suggestion(key, known)}")
    for key, setting in known.items():
        if given.get(key) is None and setting.default is setting.default_factory is MISSING:
            raise ConfigError(f"{prefix}{key}: missing. This setting is required.")
    hints = get_type_hints(kind)
    values = {k: _build(hints[k], v, prefix + k) for k, v in given.items() if v is not None}
    with placed(prefix):
        return kind(**values)


def _mapping(value: Any, place: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ConfigError(f"{place or 'the top level'}: expected settings, as in {{name: value}}.")
    settings = {str(key): item for key, item in (value or {}).items()}
    for key, item in settings.items():
        if item is None and (run_on := re.match(r"(\w*)[:= ]", key)):  # the rest may be a secret
            raise ConfigError(f"{place}.{run_on[1]}: put a colon and a space before the value.")
    return settings


def _expanded(text: str, place: str) -> str:
    """`text` with each ${NAME} or ${NAME:-default} filled in. $${ stands for a literal ${."""

    def fill(match: re.Match[str]) -> str:
        if match["name"] is None:
            return "${"
        value = os.environ.get(match["name"])
        if value is None and match["default"] is None:
            raise ConfigError(f"{place}: the environment variable {match['name']} is not set.")
        return value or match["default"] or ""

    return re.sub(r"\$\$\{|\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}", fill, text)


def scalar(kind: Any, value: Any, place: str) -> Any:
    """A setting's text as a number, a truth value or text."""
    if isinstance(value, str) and kind in (int, float):
        value = re.sub(r"^(-?)\.", r"\g<1>0.", value.replace("_", ""))  # YAML's 10_000 and .5
    elif isinstance(value, str) and kind is bool:
        value = {"yes": True, "on": True, "no": False, "off": False}.get(value.lower(), value)
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        raise ConfigError(f"{place}: expected {_EXPECTED[kind]}.") from None


def _seconds(value: Any, place: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-z]*)", str(value))
    if not match or match[2] not in _SECONDS_PER or float(match[1]) == inf:
        raise ConfigError(f"{place}: expected a length of time, such as 250ms, 30s, 5m, 12h or 7d.")
    return float(match[1]) * _SECONDS_PER[match[2]]
