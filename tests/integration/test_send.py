import json
from subprocess import PIPE, Popen

import pytest

from testkit.command import STREAMRED, streamred, write_config
from testkit.servers import unique, wait_until

ROWS = "id,x_lo,x_hi,colour,label\na,1,2,red,ok\nb,9,3,red,ok\nc,,,blue,worn\n"


@pytest.fixture
def send(broker, tmp_path):
    """Send the rows to a table with these settings. Returns the command and the topic's records."""

    def run(rows, *arguments, topic=None, code=0, **settings):
        topic = topic or unique("readings")
        table = {"input": {"topic": topic}, "attributes": ["x", "colour"], "id": "id"}
        table |= {"categories": ["colour"], "decision": "label", **settings}
        kafka = {"bootstrap_servers": broker.address}
        config = write_config(tmp_path, kafka=kafka, tables={"t": table})
        (tmp_path / "rows.csv").write_text(rows)
        done = streamred("send", tmp_path / "rows.csv", "--config", config, *arguments, code=code)
        return done, broker.read(topic)

    return run


def test_good_rows_arrive_and_a_bad_one_is_named(send):
    done, records = send(ROWS)
    assert [json.loads(record.value) for record in records] == [
        {"id": "a", "label": "ok", "x": [1, 2], "colour": "red"},
        {"id": "c", "label": "worn", "x": None, "colour": "blue"},
    ]
    assert "line 3" in done.stderr
    assert "Sent 2 objects" in done.stderr


@pytest.mark.parametrize(("identity", "per_message"), [("id", 1), ("id", 7), ("@key", 1)])
def test_the_rows_of_one_id_stay_in_order_on_one_partition(send, broker, identity, per_message):
    rows = "id,x,colour,label\n" + "".join(f"m{n % 20},{n},red,ok\n" for n in range(200))
    topic = broker.topic(partitions=3)
    _, records = send(rows, "--per-message", per_message, topic=topic, id=identity, upsert=True)
    histories = {}
    for record in records:
        value = json.loads(record.value)
        for row in value if per_message > 1 else [value]:
            name = record.key.decode() if identity == "@key" else row["id"]
            histories.setdefault((name, record.partition), []).append(row["x"])
    assert sorted((name, xs) for (name, _), xs in histories.items()) == sorted(
        (f"m{n}", list(range(n, 200, 20))) for n in range(20)
    )


def test_a_record_that_the_broker_refuses_fails_the_command(send, broker):
    done, records = send(ROWS, topic=broker.topic(configs={"max.message.bytes": "70"}), code=1)
    assert (records, "Objects confirmed: 0" in done.stderr) == ([], True)


def test_text_is_not_sent_as_a_number(send):
    done, records = send(ROWS, categories=[], code=65)
    assert (records, "colour" in done.stderr) == ([], True)


@pytest.mark.slow
def test_it_gives_up_on_a_dead_broker_and_says_what_arrived(own_broker, tmp_path):
    topic, line = own_broker.topic(), '{"x": 1, "decision": "ok"}\n'
    kafka = {"bootstrap_servers": own_broker.address}
    kafka |= {"request_timeout_ms": 9000, "delivery_timeout_ms": 10_000}
    table = {"input": {"topic": topic}, "attributes": ["x"]}
    config = write_config(tmp_path, kafka=kafka, tables={"t": table})
    command = [*STREAMRED, "send", "-", "--config", config]
    with Popen(command, stdin=PIPE, stderr=PIPE, text=True) as sender:
        print(line, end="", file=sender.stdin, flush=True)
        wait_until(lambda: own_broker.read(topic), "the first object", seconds=120)
        own_broker.kill()
        try:
            _, shown = sender.communicate(line, timeout=60)
        finally:
            sender.kill()
    assert (sender.returncode, "Traceback" in shown) == (1, False)
    assert "Objects confirmed: 1" in shown


def test_watch_reads_past_a_record_that_is_no_event(broker, tmp_path):
    output = broker.topic()
    broker.send(output, [b"\xff"], key=b"t")
    table = {"input": {"topic": "unread"}, "attributes": ["x"], "output": {"topic": output}}
    config = write_config(
        tmp_path, kafka={"bootstrap_servers": broker.address}, tables={"t": table}
    )
    assert "offset 0 holds no event" in streamred("watch", "--config", config, "--until-end").stderr
