"""Each error code comes out as what Kafka's protocol guide says it is."""

import pytest
from kafka import errors as client

from streamred.kafka import errors
from streamred.kafka.codes import error_for, translate
from streamred.kafka.records import Position, fetch
from streamred.kafka.transactions import Message, Transactions
from tests.support.memory_broker import Answer, produced

CODES = [-1, *range(1, 134)]
# The guide's column "Retriable".
RETRIABLE = {2, 3, 5, 6, 7, 9, 13, 14, 15, 16, 19, 20, 41, 51, 56, 70, 71, 72, 74, 75, 78, 80}
RETRIABLE |= {83, 84, 88, 89, 100, 103, 106, 122, 123}
# The producer's own state is lost. A new one starts afresh, so nothing is simply repeated.
NEW_PRODUCER = {45, 46, 47, 48, 49, 52, 59, 90, 120}
SHARE_GROUPS_ONLY = {133}
# What our requests can meet and an operator can put right, with a word of the remedy.
REMEDIES = {
    10: "max.message.bytes",
    17: "name",
    18: "segment.bytes",
    21: "acks",
    23: "other program",
    24: "name",
    28: "__consumer_offsets",
    29: "access",
    30: "access",
    31: "right",
    32: "clock",
    33: "sasl_mechanism",
    34: "security_protocol",
    35: "3.1",
    37: "create",
    38: "create",
    39: "create",
    40: "create",
    43: "message.format.version",
    44: "policy",
    53: "Write",
    50: "transaction.max.timeout.ms",
    58: "credentials",
    76: "compression.type",
    81: "group.max.size",
    82: "fleet.instance",
    87: "cleanup.policy",
}


def test_only_retriable_codes_are_retried():
    for code in set(CODES) - SHARE_GROUPS_ONLY:
        error = error_for(code, "topic t")
        assert isinstance(error, errors.FencedError) == (code in NEW_PRODUCER), code
        assert isinstance(error, errors.RetriableError) == (code in RETRIABLE | NEW_PRODUCER), code
        assert isinstance(error, errors.RefusedError) != isinstance(error, errors.RetriableError)
        assert str(error).startswith(f"topic t: [Error {code}]")
        assert REMEDIES.get(code, "") in str(error).split(". ", 1)[-1]


def test_a_broker_that_says_nothing_is_unreachable():
    for kind in client.KafkaTimeoutError, client.KafkaConnectionError, client.UnknownBrokerIdError:
        assert type(translate(kind(), "")) is errors.UnreachableError


@pytest.mark.parametrize(
    "failing",
    [
        "InitProducerId",
        "AddPartitionsToTxn",
        "Produce",
        "AddOffsetsToTxn",
        "TxnOffsetCommit",
        "EndTxn",
    ],
)
def test_every_code_at_every_step_of_a_commit(memory, monkeypatch, failing):
    monkeypatch.setattr("time.sleep", lambda _: None)
    answer, pending = memory.answer, []

    def faulty(kind, request):
        if kind == failing and pending:
            code = pending.pop()
            return (
                produced(error=client.for_code(code))
                if kind == "Produce"
                else Answer(error_code=code)
            )
        return answer(kind, request)

    memory.answer = faulty
    for code in set(CODES) - SHARE_GROUPS_ONLY:
        pending[:], before = [code], memory.end("out", 0)
        try:
            Transactions(memory, "id").commit([Message("out", 0, None, b"v")], {"in": {0: 1}})
        except errors.KafkaError as error:
            assert type(error) is type(error_for(code, "")), code
            assert code not in RETRIABLE - {3, 7, 100, 103}, code  # a missing topic, or a timeout
            assert memory.end("out", 0) == before
        else:
            assert code in RETRIABLE or (failing, code) == ("InitProducerId", 50), code
            assert memory.end("out", 0) == before + 1
        assert not pending


def test_every_code_of_a_fetch(memory):
    answer = memory.fetch
    for code in set(CODES) - NEW_PRODUCER - SHARE_GROUPS_ONLY - {1, 2}:

        def faulty(*asked, code=code):
            part = answer(*asked)
            part.error_code = code
            return part

        memory.fetch = faulty
        with pytest.raises(errors.RetriableError if code in RETRIABLE else errors.RefusedError):
            fetch(memory, memory.topic("log"), {0: Position(0)})
