"""A past version of a stored table: its event, and what the table still holds of its witnesses."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice, product

import msgspec
import numpy as np

from streamred.batch.verification import check_result
from streamred.config.model import Config
from streamred.kafka.cluster import Cluster
from streamred.kafka.records import backwards
from streamred.model.errors import DataError, StreamredError, UsageError
from streamred.model.results import ObjectName
from streamred.model.verdicts import Value, WitnessPair
from streamred.service.events import Event
from streamred.service.inspection.datasets import dataset_of, settings_for
from streamred.service.names import TableNames
from streamred.service.stored import HeldObjects, held_objects

_MOST_PAIRS = 10_000  # without upserts, any number of objects may share a witness's id


@dataclass(frozen=True)
class Explanation:
    event: Event
    pairs: dict[str, WitnessPair] = field(default_factory=dict)
    problem: str | None = None  # why the table's objects are out of reach


def explain(config: Config, name: str, version: int | None) -> Explanation:
    """`version` None is the latest."""
    names = TableNames.of(name, config.tables[name])
    with Cluster.connect(config.kafka) as cluster:
        events = [*_published(cluster, names, version)]
    try:
        held, problem = held_objects(config, name), None
        events += held.events  # the output topic may have let them expire
    except StreamredError as error:
        if not events:
            raise
        held, problem = None, str(error)
    if not events:
        raise DataError(f"table {name!r} has published no event yet. `streamred status` says why.")
    latest = max(event.version for event in events)
    if (event := next((e for e in events if e.version == (version or latest)), None)) is None:
        if version and version > latest:
            raise UsageError(f"--version: the latest of table {name!r} is {latest}.")
        raise DataError(f"table {name!r}: version {version} has left topic {names.output}.")
    pairs = dict(_pairs(held, event)) if held else {}
    if held and event.version == held.step.version and event.witnesses.keys() - pairs.keys():
        pairs = dict(_pairs(held, _as_it_stands(held, event))) | pairs
    return Explanation(event, pairs, problem)


def _as_it_stands(held: HeldObjects, event: Event) -> Event:
    """The latest version with the witnesses of today, since its own may be long gone."""
    if not (held.step.announced and held.names):
        return event
    present = msgspec.structs.replace(event, scale=held.step.scale)
    proof = check_result(dataset_of(held, settings_for(held, {})), present)
    names: dict[ObjectName, ObjectName] = {str(name): name for name in held.names}
    witnesses = {a: (names[x], names[y]) for a, (x, y) in proof.witnesses.items()}
    return msgspec.structs.replace(present, witnesses=witnesses)


def _published(cluster: Cluster, names: TableNames, version: int | None) -> Iterator[Event]:
    """In each partition, the table's events from the newest back to that version."""
    if (topic := cluster.find(names.output)) is None:
        return
    for partition, end in cluster.ends(topic.name).items():
        for _, key, value in backwards(cluster, topic, partition, end):
            if key != names.table.encode():  # tables may share a topic
                continue
            with suppress(ValueError, RecursionError):  # it may hold other records too
                yield (event := Event.decode(value or b""))
                if event.version <= (version or event.version):
                    break


def _pairs(held: HeldObjects, event: Event) -> Iterator[tuple[str, WitnessPair]]:
    """Those that still show what they showed. A name may have gone to other values since."""
    wanted = {name for pair in event.witnesses.values() for name in pair}
    places = [row for row, name in enumerate(held.names) if name in wanted]
    if not places or not {*event.reduct} <= {*held.schema.attributes}:
        return
    held = replace(held, group=held.group[np.array(places)], names=[held.names[p] for p in places])
    rows: dict[ObjectName, list[int]] = defaultdict(list)
    for row, name in enumerate(held.names):
        rows[name].append(row)
    scale, own = event.scale or held.settings.stated_scale(), held.settings
    radius = {a: r for a, r in scale.radius.items() if a in event.reduct}
    settings = replace(own, exclude=(), hold_out=None, size=None, alpha=scale.alpha, radius=radius)
    table = dataset_of(held, settings).table
    columns = [*map(held.schema.attributes.index, event.reduct)]
    for needed, (first, second) in event.witnesses.items():
        if candidates := [*islice(product(rows[first], rows[second]), _MOST_PAIRS)]:
            x, y = np.array(candidates).T.copy()
            shows = (table.apart(x, y)[:, columns] == [a == needed for a in event.reduct]).all(1)
            for n in np.flatnonzero(shows & (table.labels[x] != table.labels[y]))[:1]:
                yield needed, _pair(held, candidates[n], event.reduct)


def _pair(held: HeldObjects, rows: tuple[int, int], reduct: list[str]) -> WitnessPair:
    def value(row: int, name: str) -> Value:
        column = held.schema.attributes.index(name)
        lo, hi = float(held.group.lo[row, column]), float(held.group.hi[row, column])
        if lo != lo:
            return None
        return held.texts[lo] if name in held.schema.categories else (lo, hi)

    objects = [(held.names[row], str(held.group.classes[row])) for row in rows]
    return WitnessPair(objects, [], {a: (value(rows[0], a), value(rows[1], a)) for a in reduct})
