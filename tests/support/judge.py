"""Judges what a table has published, from its topics alone. It imports nothing from streamred.

The journal says where each group ends, since windows and upserts depend on that. Everything else
is worked out here from the input, by the rules in the documentation.
"""

import json
import random
from collections import Counter
from copy import deepcopy

from tests.support import naive

ATTRIBUTES = ["a", "b", "c", "d", "e", "f"]
BAD = [b"{not json", b'{"id": "no-class", "a": 1}', b'{"decision": 1, "id": "x", "a": [2, 1]}']


def stream(seed, ids=None, bad=0.05):
    """Endless messages, with bounds so coarse that the reduct keeps changing.

    With a number of `ids`, objects are replaced and deleted too.
    """
    dice = random.Random(seed)
    for number in range(10**9):
        name = f"o{dice.randrange(ids) if ids else number}"
        if dice.random() < bad:
            yield dice.choice(BAD)
        elif ids and dice.random() < 0.1:
            yield json.dumps({"id": name, "deleted": True}).encode()
        else:
            lows = {attribute: dice.randrange(12) for attribute in ATTRIBUTES}
            values = {
                attribute: [low, low + dice.randrange(1, 4)] for attribute, low in lows.items()
            }
            yield json.dumps({"id": name, "decision": dice.randrange(3), **values}).encode()


def objects_in(value):
    """Position and object for each in a message; None for what `stream` and the tests spoil."""
    try:
        parsed = json.loads(value)
    except (TypeError, ValueError, RecursionError):
        return [(None, None)]
    items = list(enumerate(parsed)) if isinstance(parsed, list) else [(None, parsed)]
    sound = lambda item: isinstance(item, dict) and ("f" in item or "deleted" in item)  # noqa: E731
    return [(position, item if sound(item) else None) for position, item in items]


def in_order(records, ranges):
    """A group's records: by the least timestamp from each on in its partition, then by place."""
    keyed = []
    for partition, (start, end) in ranges.items():
        places = ((int(partition), offset) for offset in range(start, end))
        part = [records[place] for place in places if place in records]
        least = float("inf")
        for record in reversed(part):
            least = min(least, record.timestamp)
            keyed.append(((least, record.partition, record.offset), record))
    return [record for _, record in sorted(keyed, key=lambda pair: pair[0])]


class Model:
    """The objects that a table should hold."""

    def __init__(self):
        self.held, self.versions, self.seen = [], {}, 0

    def apply(self, item, time, settings, partition=None):
        self.seen += "deleted" not in item
        if settings["upsert"]:
            known_time, known_partition = self.versions.get(item["id"], (0, None))
            if time < known_time and partition != known_partition:
                return
            self.versions[item["id"]] = time, partition
            self.held = [other for other in self.held if other["id"] != item["id"]]
        if "deleted" not in item:
            self.held.append({**{a: item[a] for a in settings["attributes"]}, **_facts(item)})

    def expire(self, settings):
        if settings["window"]:
            self.held = self.held[-settings["window"]["objects"] :]

    def check(self, reduct, settings, event=None, scale=None):
        """`scale` is for settings whose alpha is auto."""
        names, is_fitted = settings["attributes"], settings["alpha"] == "auto"
        scale = scale if is_fitted else {"alpha": settings["alpha"], "radius": {}, "tolerance": 0}
        rule, radii = (scale["alpha"], settings["relation"]), scale["radius"]
        table = [
            ([_widened(item.get(name), radii.get(name, 0)) for name in names], item["decision"])
            for item in self.held
        ]
        columns = [names.index(name) for name in reduct]
        is_true = naive.is_reduct(table, columns, *rule, scale["tolerance"])
        assert is_true, f"{reduct} at {scale} after {self.seen} objects"
        assert not (event and is_fitted) or event["scale"] == scale
        if event:
            positive = naive.positive(table, range(len(names)), *rule)
            counts = event["seen"], event["objects"], event["positive"]
            assert counts == (self.seen, len(table), len(positive))
            rows = {item["id"]: row for row, item in enumerate(self.held)}
            assert list(event["witnesses"]) == reduct
            for name, pair in event["witnesses"].items():
                x, y = (table[rows[member]] for member in pair)
                assert x[1] != y[1] and positive & {rows[member] for member in pair}
                assert naive.apart(x, y, columns, *rule) == [names.index(name)]


def _widened(value, radius):
    return value and (value[0] - radius, value[1] + radius)


def _facts(item):
    return {"id": item["id"], "decision": item["decision"]}


def judge(records, journal, published, dead_letters):
    """Check everything, and return the model of the table as it should stand at the end.

    `records` maps a partition and an offset to each committed record of the input.
    """
    events = [json.loads(record.value) for record in published]
    assert [event["version"] for event in events] == list(range(1, len(events) + 1))
    steps = [entry for record in journal if (entry := json.loads(record.value))["entry"] == "step"]
    bases = {rebase["base"] for step in steps for rebase in step.get("rebases", ())}
    lossy = any(step["kind"] in ("skip", "repair") and step["rebases"] for step in steps)
    assert lossy or [step["sequence"] for step in steps] == list(range(len(steps)))
    rejected, version, reduct, settings, saved = Counter(), 0, [], None, {}

    def take(ranges):
        for record in in_order(records, ranges):
            for index, item in objects_in(record.value):
                if item is None:
                    rejected[record.partition, record.offset, index] += 1
                else:
                    model.apply(item, record.timestamp, settings, record.partition)
        model.expire(settings)

    for step in steps:
        starts = {partition: start for partition, (start, _) in step["ranges"].items()}
        if step["kind"] == "start":
            model, first = Model(), True
        for rebase in step.get("rebases", ()):
            if rebase["sequence"] == step["sequence"] and rebase["base"] in saved:
                model, position = deepcopy(saved[rebase["base"]])
            elif rebase["sequence"] == step["sequence"]:  # the broker has lost the steps before
                take({p: (position.get(p, 0), start) for p, start in starts.items()})
                position = starts
        if step["kind"] in ("start", "skip"):
            position = starts
        settings = step["setup"]["settings"] if step["setup"] else settings
        for partition, (start, end) in step["ranges"].items():
            assert position.get(partition, 0) == start, "input was skipped or read twice"
            position[partition] = end
        take(step["ranges"])
        while step["kind"] == "repair" and version < step["version"]:  # of steps that were lost
            if events[version]["offsets"] == position and version + 1 == step["version"]:
                break
            version, reduct, first = version + 1, events[version]["reduct"], False
        event = events[version] if step["version"] > version else None
        if event:
            assert event["offsets"] == position
            assert first or event["reduct"] != reduct, "an event that changes nothing"
            assert set(event["added"]) == set(event["reduct"]) - set(reduct)
            assert set(event["removed"]) == set(reduct) - set(event["reduct"])
            version, reduct, first = event["version"], event["reduct"], False
        if model.seen:  # also between events, or a missed change would pass
            model.check(reduct, settings, event, step.get("scale"))
        if step["id"] in bases:
            saved[step["id"]] = deepcopy((model, position))
    assert version == len(events), "an event that the journal does not have"
    assert all(offset < position[str(partition)] for partition, offset in records), "input is left"
    letters = Counter(map(place_of, dead_letters))
    # Input that is read again after a loss is rejected again.
    has_repair = any(step["kind"] == "repair" for step in steps)
    assert set(letters) == set(rejected) if has_repair or lossy else letters == rejected
    return model


def place_of(dead_letter):
    headers = dict(dead_letter.headers)
    parts = (headers.get(f"streamred_{name}") for name in ("partition", "offset", "position"))
    return tuple(part and int(part) for part in parts)
