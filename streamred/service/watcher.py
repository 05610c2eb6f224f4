"""The process's one link to the cluster. It watches where the input topics end.

That one question tells the tables when to fetch, gives their lag, and shows that the broker lives.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from kafka import OffsetSpec, errors

from streamred.config.model import Config
from streamred.kafka.clients import UnreachableError, client_settings
from streamred.kafka.cluster import Cluster, Topic

_PROBE_SECONDS = 0.05
_SECONDS_PER_PARTITION = 0.0005  # with hundreds, asking less often keeps an idle process cheap
_LOOK_UP_SECONDS = 1.0  # how soon new partitions and recreated topics are noticed
_SILENCE_SECONDS = 5.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sighting:
    topic: Topic | None  # None if it is missing or forbidden
    ends: Mapping[int, int]  # of the partitions that answered


class Link:
    cluster: Cluster  # once `connected` is set

    def __init__(self, config: Config, on_news: Callable[[], None]) -> None:
        client_settings(config.kafka)  # a bad setting stops the start
        self._kafka, self._on_news = config.kafka, on_news
        self.connected = threading.Event()
        self.error: Exception | None = None
        self.sightings: Mapping[str, Sighting] = {}
        self._watched: dict[object, str] = {}
        self._answered_at = -inf
        self._closing = threading.Event()

    @property
    def answers(self) -> bool:
        return time.monotonic() - self._answered_at < _SILENCE_SECONDS

    def watch(self, watcher: object, topic: str) -> None:
        self._watched[watcher] = topic

    def unwatch(self, watcher: object) -> None:
        self._watched.pop(watcher, None)

    def start(self) -> None:
        threading.Thread(target=self._run, name="link", daemon=True).start()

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
            except (errors.KafkaError, UnreachableError) as error:
                if not silent:
                    log.warning("waiting for the broker", extra={"reason": str(error)})
                silent, self._answered_at = True, -inf
                if self.connected.is_set():
                    with suppress(errors.KafkaError):
                        self.cluster.reconnect()
                self._closing.wait(0.2)
            except Exception as error:
                self.error = error
                return

    def _probe(self) -> None:
        """Look the topics up, and then follow their ends for a while."""
        names = set(self._watched.copy().values())
        found = self.cluster.look_up(names)
        self._answered_at = looked_up_at = time.monotonic()
        topics = {name: topic for name, topic in found.items() if isinstance(topic, Topic)}
        partitions = sum(len(topic.leaders) for topic in topics.values())
        pause = min(max(partitions * _SECONDS_PER_PARTITION, _PROBE_SECONDS), _LOOK_UP_SECONDS)
        while time.monotonic() - looked_up_at < _LOOK_UP_SECONDS:
            ends = self.cluster.known_offsets(topics.values(), OffsetSpec.LATEST)
            sightings = {name: Sighting(topics.get(name), ends[name]) for name in names}
            if sightings != self.sightings:
                self.sightings = sightings
                self._on_news()
            if self._closing.wait(pause) or not names.issuperset(self._watched.copy().values()):
                return
