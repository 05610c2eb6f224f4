"""Reading, decoding and applying are three jobs, which may run at any pace."""

import pytest

from streamred.config.model import Grouping
from streamred.service.sources import decoding
from streamred.service.sources.topic import TopicSource
from streamred.service.tables.monitor import Monitor

GARBAGE = b"x" * 600  # as a dead letter, it counts for 1,000 bytes


@pytest.fixture(autouse=True)
def five_dead_letters_a_group(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_REJECTED_BYTES", 4500)


def opened(rig, size, until_end=False):
    config = rig.config(group=Grouping(size=size, wait=0))
    source = TopicSource(config, rig.watcher, Monitor("t", rig.metrics), until_end=until_end)
    source.open(None)
    return source


def read_ahead(rig, source, turns=50):
    for _ in range(turns):
        rig.look()
        for job in source.due():
            job()


def taken(source):
    """The groups that are ready."""
    while source.has_groups():
        yield next(source.groups(lambda: False))


def test_a_flood_of_rejections_is_not_decoded_far_ahead(rig):
    for _ in range(100):
        rig.broker.produce(GARBAGE, 1000, 0)
    source, sizes = opened(rig, 100), []
    while not source.is_idle():
        read_ahead(rig, source)
        sizes.append([len(group.rejections) for group in taken(source)])
    assert max(map(len, sizes)) <= 3 and sum(map(sum, sizes)) == 100


def test_until_end_ends_while_records_keep_coming(rig):
    rig.send(20)
    source, applied = opened(rig, 8, until_end=True), 0
    for _ in range(20):
        rig.send(3)
        read_ahead(rig, source, 5)
        applied += len(next(taken(source)).records)
        if source.is_exhausted():
            break
    assert source.is_exhausted() and applied >= 20
