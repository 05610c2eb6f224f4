"""The checks of a configuration's login, topics and rights. They create and write nothing."""

from collections.abc import Callable, Iterator, Set
from functools import partial
from typing import TYPE_CHECKING

from streamred.config.model import Config
from streamred.kafka.cluster import Cluster
from streamred.kafka.errors import RefusedError, RetriableError
from streamred.model.errors import DataError
from streamred.service.durability.journal import NEVER_EXPIRES, Journal
from streamred.service.names import TableNames, fleet_name, journalled
from streamred.service.sources.input_topic import topics_of
from streamred.service.tables.interfaces import Role
from streamred.service.watcher import TopicEnds

if TYPE_CHECKING:
    from streamred.service.inspection.preflight import Check

_TO_READ = {"Read"}
_TO_WRITE = {"Read", "Write", "DescribeConfigs"}


def checks(config: Config) -> Iterator["Check"]:
    """Each is attempted before the next is asked for, and without a login there are no more."""
    connected: list[Cluster] = []

    def log_in() -> str:
        cluster = Cluster.connect(config.kafka)
        cluster.look_up([])
        connected.append(cluster)
        login = "accepts the login" if "SASL" in config.kafka.get("security_protocol", "") else None
        return f"{cluster.settings['bootstrap_servers']} {login or 'answers'}"

    yield "kafka", log_in
    for cluster in connected:
        with cluster:
            yield from _tables(cluster, config)


def _tables(cluster: Cluster, config: Config) -> Iterator[tuple[str, Callable[[], str]]]:
    stored = journalled(config)
    for name, table in config.tables.items():
        for role, topic in reversed(topics_of(table).items()) if table.input.topic else ():
            yield f"table {name}, {role}", partial(_input, cluster, topic, role)
        if names := stored.get(name):
            yield f"table {name}, output", partial(_output, cluster, names.output)
            yield f"table {name}, dead letters", partial(_output, cluster, names.dead_letters)
            yield f"table {name}, journal", partial(_journal, cluster, names)
    if stored:
        yield "groups", partial(_groups, cluster, fleet_name(config), [*stored.values()])


def _input(cluster: Cluster, name: str, role: Role) -> str:
    if (topic := cluster.find(name)) is None:
        setting = "input" if role == "input" else "labels.input"
        raise DataError(f"topic {name} does not exist. Create it, or correct `{setting}`.")
    _require(f"topic {name}", _TO_READ, cluster.topic_rights(name))
    if (seen := TopicEnds(topic, cluster.known_ends([topic])[name])).offline:
        raise RetriableError(seen.describe_offline())
    count = len(topic.leaders)
    return f"topic {name} can be read, in {count} partition{'s' * (count > 1)}"


def _output(cluster: Cluster, name: str, needed: Set[str] = _TO_WRITE) -> str:
    if cluster.find(name) is None:
        cluster.create_topics({name: NEVER_EXPIRES}, partitions=1, validate_only=True)
        return f"topic {name} does not exist yet, and can be created"
    _require(f"topic {name}", needed, cluster.topic_rights(name))
    return f"topic {name} can be written"


def _journal(cluster: Cluster, names: TableNames) -> str:
    found = _output(cluster, names.journal, _TO_WRITE | {"Delete"})
    if cluster.find(names.journal) is None:
        return found
    journal = Journal(cluster, names)
    journal.check()
    claim, head = journal.holder(), journal.head()
    if head:
        found += f", and is at version {head[1].version} with {head[1].objects:,} objects"
    return found + (f". Its last owner says: {claim.problem}" if claim and claim.problem else "")


def _groups(cluster: Cluster, fleet: str, tables: list[TableNames]) -> str:
    if not cluster.has_coordinators():
        return "left untried, since that would make this new cluster create its own topics"
    for group in fleet, *(names.owner for names in tables):
        _require(f"group {group}", _TO_READ, cluster.group_rights(group))
    return f"{fleet} and each table's own can be used"


def _require(subject: str, needed: Set[str], granted: Set[str] | None) -> None:
    """None is from a broker that does not say."""
    if granted is not None and (lacking := " and ".join(sorted(needed - granted))):
        raise RefusedError(f"{subject}: this user lacks a right. Give it {lacking} there.")
