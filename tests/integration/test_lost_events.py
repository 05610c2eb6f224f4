"""The latest event comes back to an output topic that has lost it."""

import struct

import pytest


@pytest.fixture
def daemon(plant):
    plant.feed(40)
    daemon = plant.start()
    plant.catch_up(daemon)
    return daemon


def drop_last_batches(broker, topic, count):
    """What a broker comes back with after a power cut, or a follower that was behind."""
    [segment] = broker.folder.glob(f"**/{topic}-0/*.log")
    data, ends = segment.read_bytes(), [0]
    while ends[-1] < len(data):
        ends.append(ends[-1] + 12 + struct.unpack_from(">i", data, ends[-1] + 8)[0])
    segment.write_bytes(data[: ends[-1 - count]])


@pytest.mark.slow
def test_a_deleted_output_topic_gets_the_latest_event_again(plant, daemon):
    latest = plant.events()[-1]
    plant.admin.delete_topics([plant.output()])
    daemon.wait(lambda: daemon.logged("the broker has lost the latest event"), "it to notice")
    daemon.wait(lambda: plant.events() == [latest], "the event")
    daemon.stop()
    plant.delete(plant.output())
    plant.run()
    plant.run()
    assert plant.events() == [latest]


@pytest.mark.slow
@pytest.mark.parametrize("batches", [1, 2], ids=["its marker", "the event and its marker"])
def test_a_cut_output_topic_gets_the_latest_event_back_once(own_broker, plant, daemon, batches):
    if not list(own_broker.folder.glob(f"**/{plant.output()}-0")):
        pytest.skip("the broker's log is in a container")
    events = plant.events()
    daemon.freeze()
    own_broker.kill()
    drop_last_batches(own_broker, plant.output(), batches)
    own_broker.start()
    plant.ends(plant.output(), 1)
    assert plant.events() == events[:-1]
    daemon.wake()
    daemon.wait(lambda: plant.events() == events, "the event")
    daemon.stop()
    plant.run()
    assert plant.events() == events
