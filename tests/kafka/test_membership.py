import random
import threading
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace as Fields

import pytest

from streamred.kafka.errors import RetriableError
from streamred.kafka.membership import Assignor, Membership
from streamred.model.errors import ConfigError
from testkit.servers import unique, wait_until


def rebalance(assignors, subscriptions, leader):
    """One round. The leader knows only the topics that it subscribes to."""
    members = [
        Fields(member_id=name, metadata=assignor.metadata(subscriptions[name]))
        for name, assignor in assignors.items()
    ]
    known = Fields(
        partitions_for_topic=lambda topic: {0} if topic in subscriptions[leader] else None
    )
    assignments = assignors[leader].assign(known, members)
    for name, assignment in assignments.items():
        assignors[name].on_assignment(assignment, 1)
    return {name: {p.topic for p in each.partitions()} for name, each in assignments.items()}


@pytest.mark.parametrize("seed", range(10))
def test_differing_subscriptions_settle_with_one_owner_for_each_topic(seed):
    dice, topics = random.Random(seed), [f"t{n}" for n in range(7)]
    assignors, subscriptions, owned = {}, {}, {}
    for _ in range(40):
        name = dice.choice("abcd")
        if name in assignors and len(assignors) > 1 and dice.random() < 0.2:
            del assignors[name], subscriptions[name], owned[name]
        else:
            assignors.setdefault(name, Assignor())
            subscriptions[name] = set(dice.sample(topics, dice.randint(1, 7)))
            owned[name] = owned.get(name, set()) & subscriptions[name]
        for _ in range(5):  # a member asks for another round only if it lost a topic in this one
            before, owned = owned, rebalance(assignors, subscriptions, dice.choice([*assignors]))
            for member, held in owned.items():
                assert held <= subscriptions[member]
                assert not any(held & before[other] for other in before if other != member)
            if all(before[member] <= owned[member] for member in owned):
                break
        everything = sorted(set().union(*subscriptions.values()))
        assert sorted(topic for held in owned.values() for topic in held) == everything
        assert rebalance(assignors, subscriptions, dice.choice([*assignors])) == owned


class Seat:
    """A member that is polled on a thread of its own."""

    def __init__(self, cluster, group, topics):
        self.held, self.lost, self.wanted, self._closing = set(), set(), None, False
        self._member = Membership(cluster, group, unique("i"), topics, self.held.update, self._lose)
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _lose(self, topics):
        self.held.difference_update(topics)
        self.lost |= topics

    def _run(self):
        while not self._closing:
            with suppress(RetriableError):
                if self.wanted:
                    wanted, self.wanted = self.wanted, None
                    self._member.subscribe(wanted)
                self._member.poll(0.05)

    def close(self):
        self._closing = True
        self._thread.join()
        self._member.close()


def test_topics_follow_the_subscriptions(broker, connect):
    cluster, group = connect(broker, heartbeat_interval_ms=100), unique("fleet")
    a, b, c = (broker.topic() for _ in range(3))
    with ExitStack() as stack:
        first = stack.enter_context(closing(Seat(cluster, group, [a, b])))
        wait_until(lambda: first.held == {a, b}, "the first member", seconds=30)
        second = stack.enter_context(closing(Seat(cluster, group, [a, c])))
        wait_until(lambda: c in second.held, "a topic that the leader lacks", seconds=30)
        for keeper, giver, only in (second, first, b), (first, second, c):
            keeper.wanted, giver.wanted = [a, ({b, c} - {only}).pop()], [only]
            wait_until(lambda k=keeper, g=giver: a in k.held - g.held, "a move", seconds=30)
        assert (first.held, second.held) == ({a, b}, {c})
        assert first.lost | second.lost == {a}
        wanted = {frozenset([a, b]), frozenset([c])}
        wait_until(lambda: {m.subscribed for m in cluster.members(group)} == wanted, "the group")


def test_a_join_that_outlasts_a_poll_is_finished(broker, connect):
    cluster = connect(broker, session_timeout_ms=120_000, heartbeat_interval_ms=100)
    group, held, (a, b, c) = unique("fleet"), set(), (broker.topic() for _ in range(3))
    with ExitStack() as stack:
        members = []

        def poll_until(topics):
            def arrived():
                for member in members:
                    member.poll(0.3)
                return held == topics and not any(member.rebalancing for member in members)

            wait_until(arrived, "the assignment", seconds=30)

        for topic in a, b:
            member = Membership(cluster, group, topic, [topic], held.update, set)
            members.append(stack.enter_context(closing(member)))
            poll_until(held | {topic})
        member.subscribe([b, c])
        # The leader is not polled, so the join cannot end.
        wait_until(lambda: member.poll(0.3) or member.rebalancing, "the join to start")
        poll_until({a, b, c})


def test_a_session_timeout_that_the_broker_forbids_is_named(broker, connect):
    cluster = connect(broker, session_timeout_ms=100)
    member = Membership(cluster, unique("fleet"), "one", [broker.topic()], set, set)
    with closing(member), pytest.raises(ConfigError, match="session_timeout_ms"):
        wait_until(lambda: member.poll(0.2), "the refusal", seconds=20)


def test_only_a_new_member_makes_a_topic_change_its_owner():
    assignors, both = {"a": Assignor(), "b": Assignor()}, {"t0", "t1"}

    def settle(**subscriptions):
        return [rebalance(assignors, subscriptions, "a") for _ in range(3)][-1]

    before, more = settle(a=both, b=both), both | {"t2", "t3", "t4"}
    grown = {"a": more - before["b"], "b": before["b"]}
    assert settle(a=more, b=both) == settle(a=more, b=more) == grown
    assignors["c"] = Assignor()
    assert sorted(map(len, settle(a=more, b=more, c=more).values())) == [1, 2, 2]
