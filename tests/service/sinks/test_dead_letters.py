"""Dead letters fit their topic, and stay in proportion to the input."""

import random

from streamred.config.model import Grouping
from streamred.kafka.errors import TransactionTimeoutError
from streamred.kafka.transactions import Transactions
from tests.support.rig import DEAD_LETTERS, shown


def test_a_compacted_topic_gets_keys(rig):
    rig.broker.configs[DEAD_LETTERS]["cleanup.policy"] = "compact"
    for value in b"bad", b"[1, 2]":
        rig.broker.produce(value, 1000, 0)
    rig.send(10)
    assert shown(rig.start())["seen"] == 10 and rig.broker.faults["no key"]
    assert len({letter.key for letter in rig.broker.read(DEAD_LETTERS)}) == 3
    rig.judge()


def test_values_are_cut_to_a_small_limit(rig):
    rig.broker.configs[DEAD_LETTERS]["max.message.bytes"] = "3000"
    value = random.Random(1).randbytes(50_000)
    rig.broker.produce(value, 1000, 0)
    rig.send(10)
    assert shown(rig.start())["seen"] == 10 and rig.broker.faults["too large"]
    [letter] = rig.broker.read(DEAD_LETTERS)
    assert letter.value == value[:1024] and dict(letter.headers)["streamred_size"] == b"50000"


def test_a_limit_that_nothing_fits_stops_the_table_with_the_remedy(rig):
    rig.broker.configs[DEAD_LETTERS]["max.message.bytes"] = "100"
    rig.broker.produce(b"bad", 1000, 0)
    now = shown(rig.run(rig.make(), 100))
    assert now["state"] == "stopped" and "max.message.bytes" in now["problem"]


def test_the_items_of_an_array_do_not_each_repeat_a_long_key(rig):
    rig.broker.produce(b"[%s]" % b",".join([b"1"] * 2000), 1000, 0, key=b"k" * 16_000)
    rig.broker.produce(b"[1, 2]", 1000, 0, key=b"ordinary")
    rig.start()
    keys = [letter.key for letter in rig.broker.read(DEAD_LETTERS)]
    assert keys == [b"k" * 256] * 2000 + [b"ordinary"] * 2


def test_one_transaction_carries_a_bounded_amount(rig):
    for _ in range(60):
        rig.broker.produce(b"x" * 100_000, 1000, 0)
    rig.start(group=Grouping(size=10_000, wait=0))
    sizes = [end - start for step in rig.steps()[1:] for start, end in [step["ranges"]["0"]]]
    assert sum(sizes) == 60 and max(sizes) <= 21
    rig.judge()


def test_a_transaction_that_times_out_gets_longer(rig, monkeypatch):
    commit, tried = Transactions.commit, []

    def throttled(self, messages, *more):
        if messages and messages[0].topic == DEAD_LETTERS:
            tried.append(self.timeout_seconds)
            if self.timeout_seconds < 200:
                raise TransactionTimeoutError("too slow")
        return commit(self, messages, *more)

    monkeypatch.setattr(Transactions, "commit", throttled)
    rig.broker.produce(b"bad", 1000, 0)
    rig.start()
    assert tried == [60, 120, 240]
    rig.judge()
