"""The process's one connection to the cluster, and a thread that watches where the inputs end.

That one question tells the tables when to fetch, gives their lag, and shows that the broker lives.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from streamred.kafka.clients import client_settings
from streamred.kafka.cluster import Cluster, Topic
from streamred.kafka.errors import RetriableError

_PROBE_SECONDS = 0.05
_SECONDS_PER_PARTITION = 0.0005  # with hundreds, asking less often keeps an idle process cheap
_LOOK_UP_SECONDS = 1.0  # how soon new partitions, new leaders and recreated topics are noticed
_RECONNECT_SECONDS = 0.2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TopicEnds:
    topic: Topic
    ends: Mapping[int, int]  # of the partitions that answered
    time: float = field(default=0.0, compare=False)  # just before asking, in seconds since 1970

    @property
    def offline(self) -> list[int]:
        return [partition for partition in self.topic.leaders if partition not in self.ends]

    def describe_offline(self) -> str:
        numbers = ", ".join(map(str, self.offline))
        return f"topic {self.topic.name} is offline in partition {numbers}. Check its brokers."


class Watcher:
    cluster: Cluster  # once `connected` is set

    def __init__(self, kafka: Mapping[str, Any], on_news: Callable[[], None]) -> None:
        client_settings(kafka)  # a bad setting stops the start
        self._kafka, self._on_news = kafka, on_news
        self.connected = threading.Event()
        self.is_reachable = False  # by the last answer, so a throttled broker still counts
        self.error: Exception | None = None
        self.topics: Mapping[str, TopicEnds | None] = {}  # None if it is missing or forbidden
        self._watched: dict[object, str] = {}
        self._closing = threading.Event()

    def watch(self, watcher: object, topic: str) -> None:
        self._watched[watcher] = topic

    def unwatch(self, watcher: object) -> None:
        self._watched.pop(watcher, None)

    def start(self) -> None:
        threading.Thread(target=self._run, name="watcher", daemon=True).start()

    def close(self) -> None:
        self._closing.set()

    def _run(self) -> None:
        silent = False
        while not self._closing.is_set():
            try:
                if not self.connected.is_set():
                    self.cluster = Cluster.connect(self._kafka)
                    self.connected.set()
                self._probe()
                if silent:
                    log.info("the broker answers again")
                silent = False
            except RetriableError as error:
                if not silent:
                    log.warning("waiting for the broker", extra={"reason": str(error)})
                silent, self.is_reachable = True, False
                if self.connected.is_set():
                    with suppress(RetriableError):
                        self.cluster.reconnect()
                self._closing.wait(_RECONNECT_SECONDS)
            except Exception as error:
                self.error = error
                return

    def _probe(self) -> None:
        """Look the topics up, and then follow their ends for a while."""
        names = set(self._watched.copy().values())
        found = self.cluster.look_up(names)
        self.is_reachable, looked_up_at = True, time.monotonic()
        topics = [topic for topic in found.values() if isinstance(topic, Topic)]
        partitions = sum(len(topic.leaders) for topic in topics)
        pause = min(max(partitions * _SECONDS_PER_PARTITION, _PROBE_SECONDS), _LOOK_UP_SECONDS)
        while True:
            asked_at, ends = time.time(), self.cluster.known_ends(topics)
            seen = {t.name: TopicEnds(t, ends.get(t.name, {}), asked_at) for t in topics}
            before, self.topics = self.topics, {name: seen.get(name) for name in names}
            if self.topics != before:
                self._on_news()
            if self._closing.wait(pause) or time.monotonic() - looked_up_at > _LOOK_UP_SECONDS:
                return
            if not names.issuperset(self._watched.copy().values()):
                return
