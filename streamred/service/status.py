"""Each table's state as the broker knows it, for `streamred status`. Nothing is written."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from streamred.config.model import Config, TableConfig
from streamred.kafka.cluster import Cluster, Member
from streamred.model.errors import DataError, TransientError
from streamred.model.verdicts import AttributeVerdict, Moment, Tenure, verdicts
from streamred.service.durability.entries import Claim, Step
from streamred.service.durability.journal import Journal
from streamred.service.names import TableNames, journalled
from streamred.service.sources.input_topic import topics_of
from streamred.service.tables.findings import Findings, Rejecting
from streamred.service.tables.interfaces import Role
from streamred.service.watcher import TopicEnds


@dataclass
class TableStatus:
    table: str
    owner: str | None = None
    state: Literal["new", "running", "waiting", "stopped", "unowned"] = "new"
    lag: int | None = None  # input offsets not yet applied
    version: int = 0
    reduct: list[str] = field(default_factory=list)
    objects: int = 0
    problem: str | None = None
    rejecting: Rejecting | None = None  # while it rejects most of its input
    attributes: dict[str, AttributeVerdict] = field(default_factory=dict)


def status(config: Config) -> list[TableStatus]:
    """Of every table that writes to topics."""
    tables = journalled(config) or {n: TableNames.of(n, t) for n, t in config.tables.items()}
    with Cluster.connect(config.kafka) as cluster:
        members = cache(cluster.members)
        return [
            _status(cluster, names, config.tables[name], members) for name, names in tables.items()
        ]


def is_member(claim: Claim, members: list[Member]) -> bool:
    return any(member.instance == claim.instance for member in members)


def _status(
    cluster: Cluster,
    names: TableNames,
    table: TableConfig,
    members: Callable[[str], list[Member]],
) -> TableStatus:
    shown = TableStatus(names.table)
    if cluster.find(names.journal) is None:
        return shown
    journal = Journal(cluster, names)
    try:
        claim = journal.holder()
        _, head = journal.head() or (0, None)
    except DataError as error:
        return TableStatus(names.table, state="stopped", problem=str(error))
    except TransientError as error:
        return TableStatus(names.table, state="waiting", problem=str(error))
    if claim:
        if claim.state not in ("left", "reset") and is_member(claim, members(claim.fleet)):
            shown.owner = claim.instance
        shown.state, shown.problem = "running" if shown.owner else "unowned", claim.problem
        if claim.state == "stopped" or (claim.state == "waiting" and shown.owner):
            shown.state = claim.state
        elif claim.outage and shown.owner:
            shown.state, shown.problem = "waiting", claim.outage
    if head:
        shown.version, shown.reduct, shown.objects = head.version, head.reduct, head.objects
        _add_lag(shown, cluster, topics_of(table), head)
        _add_findings(shown, table, head, (claim and claim.findings) or head.findings or Findings())
    return shown


def _add_findings(shown: TableStatus, table: TableConfig, head: Step, findings: Findings) -> None:
    """The journal names only the attributes that have been used, and the configuration the rest."""
    if head.announced:
        now = Moment(time.time(), head.seen)
        tenure = head.tenure or Tenure().after(head.reduct, [], Moment(None, head.seen))
        configured = (name for name in table.attributes if name not in table.exclude)
        names = dict.fromkeys([*configured, *head.reduct])
        shown.attributes = verdicts(names, tenure, findings.assessment, now)
    if findings.rejecting:
        shown.rejecting, shown.problem = (
            findings.rejecting,
            shown.problem or str(findings.rejecting),
        )


def _add_lag(shown: TableStatus, cluster: Cluster, topics: Mapping[Role, str], head: Step) -> None:
    """Over all its topics. It stays unknown if any of them is missing or offline."""
    lag = 0
    for role, name in topics.items():
        if (topic := cluster.find(name)) is None:
            return
        seen = TopicEnds(topic, cluster.known_ends([topic]).get(name, {}))
        if seen.offline:
            if shown.state == "running":
                shown.state, shown.problem = "waiting", seen.describe_offline()
            return
        read = head.offsets().get(role, {})
        lag += sum(max(end - read.get(p, 0), 0) for p, end in seen.ends.items())
    shown.lag = lag
