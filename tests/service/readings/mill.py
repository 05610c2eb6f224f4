"""A rig whose table reads the made-up plant."""

import json
import time

from streamred.config.model import Grouping
from streamred.model.settings.inputs import Input
from testkit import telemetry
from tests.support import readings
from tests.support.readings import EVERY, assert_same, frame_of

TOPIC = Input(topic="labels")


class Mill:
    def __init__(self, rig, shape="scans", labels=TOPIC, seed=0):
        self.rig, self.broker, self.shape, self.labels = rig, rig.broker, shape, labels
        self.scans, self.log = readings.plant(seed)
        self.messages = readings.messages(shape, self.scans)

    def settings(self, **more):
        group = Grouping(size=32 if self.shape == "tags" else 4, wait=0)
        return readings.settings(self.shape, self.labels, **{"group": group} | more)

    def send(self, messages=None, partition=None):
        messages = self.messages if messages is None else messages
        size = 56 if self.shape == "tags" else 7
        for first in range(0, len(messages), size):
            self.broker.produce(messages[first : first + size], self._now(), partition)

    def label(self, log=None):
        log = self.log if log is None else log
        if self.labels.file:
            log.to_csv(self.labels.file, index=False)
            return
        for entry in log.to_dict("records"):
            self.send_span(**entry)

    def send_span(self, **entry):
        """The entries of one id share a partition, as they would with that id as their key."""
        partition = sum(str(entry.get("id")).encode()) % 2
        self.broker.produce(json.dumps(entry).encode(), self._now(), partition, topic="labels")

    def make(self, **more):
        return self.rig.make(**self.settings(**more))

    def start(self, **more):
        return self.rig.catch_up(self.make(**more))

    def finish(self, table):
        """Let it read all, and then let the last windows' time pass."""
        self.rig.catch_up(table)
        self.rig.elapsed += 10 * EVERY
        return self.rig.run(table, 12)

    def held(self, **more):
        return frame_of(self.rig.objects(**self.settings(**more)))

    def expected(self, log=None, **options):
        log = self.log if log is None and self.labels else log
        return telemetry.windows(self.scans, EVERY, log, **options)

    def check(self, log=None):
        assert_same(self.held(), self.expected(log))
        versions = [event["version"] for event in self.rig.read("out")]
        assert versions == list(range(1, len(versions) + 1)) and versions

    def _now(self):
        return int(1000 * time.time())
