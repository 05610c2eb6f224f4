"""The names that a configuration has on the broker."""

import re
import socket
from dataclasses import dataclass
from hashlib import sha256

from streamred.config.model import Config, TableConfig, rejects_topic
from streamred.model.errors import ConfigError

_LONGEST_PART = 36  # with the longest output topic, this stays within Kafka's 249 characters


@dataclass(frozen=True)
class TableNames:
    """They derive from the output topic, so tables of one name in two deployments do not meet."""

    table: str
    input: str
    output: str
    dead_letters: str
    journal: str
    owner: str  # the transactional id, and the consumer group that shows lag tools the offsets

    @classmethod
    def of(cls, name: str, table: TableConfig) -> "TableNames":
        dead_letters = rejects_topic(table)
        if not (table.input.topic and table.output and dead_letters):
            raise ConfigError(
                f"tables.{name}.output: the table writes to standard output, and keeps nothing on "
                "the broker. Set `output: {topic: NAME}`."
            )
        stem = f"{table.output.topic}.{_slug(name)}"
        topics = table.input.topic, table.output.topic, dead_letters
        return cls(name, *topics, journal=f"{stem}.journal", owner=f"streamred.{stem}")


def journalled(config: Config) -> dict[str, TableNames]:
    """The tables that write to topics."""
    return {name: TableNames.of(name, t) for name, t in config.tables.items() if t.output}


def fleet_name(config: Config) -> str:
    """The consumer group in which instances share the tables."""
    tables = sorted(journalled(config).values(), key=lambda names: names.journal)
    digest = _digest(" ".join(names.journal for names in tables))
    return config.fleet.name or f"streamred.{tables[0].output}.{digest}"


def is_derived(fleet: str) -> bool:
    """Whether it is a name that `fleet_name` has made up."""
    return re.fullmatch(r"streamred\..+\.[0-9a-f]{10}", fleet) is not None


def instance_name(config: Config) -> str:
    """It survives a restart, so that the new process takes the old one's place at once."""
    host = socket.gethostname()
    return config.fleet.instance or f"{_slug(host)}-{_digest(str(config.path.resolve()))}"


def _slug(text: str) -> str:
    """Kafka's alphabet, less the dot that separates a name's parts. Unlike texts stay unlike."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "-", text)
    if plain == text and len(text) <= _LONGEST_PART:
        return text
    digest = _digest(text)
    return f"{plain[: _LONGEST_PART - len(digest) - 1]}-{digest}"


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:10]
