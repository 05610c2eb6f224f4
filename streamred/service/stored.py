"""A stored table, rebuilt in another process. That only reads, and so disturbs no owner."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streamred.config.model import Config
from streamred.kafka.cluster import Cluster
from streamred.kafka.records import Position, fetch_next
from streamred.model.errors import DataError
from streamred.model.group import Group
from streamred.model.results import ObjectName
from streamred.model.schema import Schema
from streamred.model.settings.reduct import Settings
from streamred.service.durability.entries import Mark, Step
from streamred.service.durability.journal import Journal
from streamred.service.durability.recovery import Recovery
from streamred.service.errors import InputLostError, NoMemoryError
from streamred.service.events import Event
from streamred.service.memory.limit import spare_memory
from streamred.service.names import TableNames
from streamred.service.snapshots.store import SnapshotStore
from streamred.service.sources.spans import decoder_of
from streamred.service.tables.pipeline import Pipeline

_OBJECT_OVERHEAD_BYTES = 300  # about what an object needs beside its values
_COPIES = 3  # the snapshot, the table, and what is made of it


@dataclass(frozen=True)
class HeldObjects:
    table: str
    schema: Schema
    settings: Settings
    group: Group  # oldest first
    names: list[ObjectName]  # as witnesses give them
    texts: Mapping[float, str]  # of every category in the group, by code
    unknown_texts: int  # how many of those only stand in for a text that is nowhere any more
    step: Step  # after which the table held them
    silent: list[str]  # the attributes that have stopped arriving
    events: list[Event]  # those that the table remembers; all but the latest are outlines


def held_objects(config: Config, name: str) -> HeldObjects:
    """Those of the journal's newest step, under the settings that the table has stored."""
    TableNames.of(name, config.tables[name])  # one that stores nothing may have no broker either
    with Cluster.connect(config.kafka) as cluster:
        journal = find_journal(cluster, config, name)
        if journal is None or (head := journal.head()) is None:
            raise DataError(f"table {name!r} has not run yet. `streamred run` fills it.")
        try:
            pipeline, mark = rebuild(config, journal, head)
        except InputLostError as error:
            places = ", ".join(head[1].snapshots) or "its owner's `snapshots.path`"
            remedy = f"Run this where its snapshots can be read: {places}."
            raise InputLostError(f"table {name!r}: {error} {remedy}") from None
        reducer, schema = pipeline.reducer, mark.setup.schema.live()
        group, texts = reducer.held(), dict(pipeline.categories.texts)
        codes = np.unique(group.lo[:, [*map(schema.attributes.index, schema.categories)]])
        unknown = set(codes[~np.isnan(codes)].tolist()) - texts.keys()
        texts |= _texts_in_input(cluster, config, mark, unknown) if unknown else {}
    lost = {code: f"unknown-{int(code):x}" for code in unknown - texts.keys()}
    parts = name, schema, reducer.settings, group, reducer.names()
    events = [*mark.earlier, *filter(None, [mark.event])]
    return HeldObjects(*parts, texts | lost, len(lost), mark.step, reducer.silent, events)


def find_journal(cluster: Cluster, config: Config, name: str) -> Journal | None:
    names = TableNames.of(name, config.tables[name])
    return Journal(cluster, names) if cluster.find(names.journal) else None


def rebuild(config: Config, journal: Journal, head: tuple[int, Step]) -> tuple[Pipeline, Mark]:
    """This may run in the daemon's container, where a second copy could get the daemon killed."""
    name, objects = journal.names.table, head[1].objects
    needed = _COPIES * objects * (16 * len(config.tables[name].attributes) + _OBJECT_OVERHEAD_BYTES)
    if needed > (spare := spare_memory()):
        raise NoMemoryError(
            f"table {name!r}: its {objects:,} objects need about {needed >> 20:,} MiB, and "
            f"{spare >> 20:,} MiB are free. Run this on another machine that has its snapshots."
        )
    store = SnapshotStore(config.snapshots.path, config.snapshots.options)
    recovery = Recovery(journal, store.table(name, journal.identity), head, config.schema_registry)
    recovery.run()
    return recovery.rebuilt()


def _texts_in_input(
    cluster: Cluster, config: Config, mark: Mark, codes: set[float]
) -> dict[float, str]:
    """A snapshot of release 0.1.0 has no texts, but the input may still have them."""
    if (topic := cluster.find(mark.setup.topic)) is None:
        return {}
    decoder = decoder_of("input", mark.setup.form(), config.schema_registry)
    starts, found = cluster.starts(topic.name), dict[float, str]()
    for partition, end in cluster.ends(topic.name).items():
        position = Position(starts[partition])
        while position.offset < end and len(found) < len(codes):
            fetched = fetch_next(cluster, topic, partition, position)
            records, position = fetched.records, fetched.after(position)
            met = decoder.decode(records.values, records.keys).texts
            found |= {code: met[code] for code in codes & met.keys()}
    return found
