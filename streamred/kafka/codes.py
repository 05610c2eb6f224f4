"""What each of Kafka's error codes means to us, for every request that we send.

A code that is not listed follows the protocol guide: retriable if the guide says so, and otherwise
refused. The callers adapt to a few codes before they look here.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors as client

from streamred.kafka.errors import (
    FencedError,
    InstanceFencedError,
    InvalidRecordError,
    KafkaError,
    LoginError,
    RecordRefusedError,
    RecordTooLargeError,
    RefusedError,
    RetriableError,
    UnknownTopicError,
    UnreachableError,
)

_Meaning = tuple[type[KafkaError], str]

_MISSING: _Meaning = UnknownTopicError, "The topic does not exist, or was created anew."
_FENCED: _Meaning = FencedError, "The transaction timed out, or another producer took over."
_REPLICAS: _Meaning = RetriableError, "Fewer replicas are in sync than min.insync.replicas."
_LOGIN: _Meaning = LoginError, "The broker refused the login. Check the credentials."
_MECHANISM: _Meaning = LoginError, "The broker refused the login. Check kafka.sasl_mechanism."
_OLD: _Meaning = RefusedError, "The broker lacks a feature that is needed. Use Kafka 3.1 or later."
_CREATE: _Meaning = RefusedError, "Correct the broker's defaults, or create the topic yourself."
_OTHER: _Meaning = RefusedError, "Kafka does not retry this error. The broker's log says more."

_MEANINGS: dict[type[Exception], _Meaning] = {
    # Any request.
    client.UnknownTopicOrPartitionError: _MISSING,
    client.UnknownTopicIdError: _MISSING,
    client.InconsistentTopicIdError: _MISSING,
    client.InvalidTopicError: (RefusedError, "Kafka does not allow this topic name. Change it."),
    client.UnsupportedVersionError: _OLD,
    client.SaslAuthenticationFailedError: _LOGIN,
    client.UnsupportedSaslMechanismError: _MECHANISM,
    client.IllegalSaslStateError: (
        LoginError,
        "The broker expects no login here. Check kafka.security_protocol and the port.",
    ),
    client.TopicAuthorizationFailedError: (RefusedError, "Give this user access to the topic."),
    client.GroupAuthorizationFailedError: (RefusedError, "Give this user access to the group."),
    client.ClusterAuthorizationFailedError: (RefusedError, "Give this user that cluster right."),
    client.TransactionalIdAuthorizationFailedError: (
        RefusedError,
        "Give this user Write and Describe on the transactional id.",
    ),
    # Produce.
    client.NotEnoughReplicasError: _REPLICAS,
    client.NotEnoughReplicasAfterAppendError: _REPLICAS,
    client.CorruptRecordError: (RetriableError, "The records were damaged on their way."),
    client.MessageSizeTooLargeError: (RecordTooLargeError, "Raise the topic's max.message.bytes."),
    client.RecordListTooLargeError: (RecordTooLargeError, "Raise the topic's segment.bytes."),
    client.InvalidRecordError: (
        InvalidRecordError,
        "Check the topic's cleanup.policy, since compaction needs keys, and its validation rules.",
    ),
    client.InvalidTimestampError: (
        RefusedError,
        "Correct this machine's clock, or relax the topic's message.timestamp.* limits.",
    ),
    client.UnsupportedForMessageFormatError: (
        RefusedError,
        "Transactions need the topic's message.format.version to be 0.11 or later.",
    ),
    client.UnsupportedCompressionTypeError: (RefusedError, "Change the compression.type."),
    client.InvalidRequiredAcksError: (RefusedError, "The broker must allow acks=all."),
    # Transactions. Kafka does not retry these requests, but a newly initialised producer succeeds.
    client.ProducerFencedError: _FENCED,
    client.InvalidProducerEpochError: _FENCED,
    client.InvalidProducerIdMappingError: _FENCED,
    client.UnknownProducerIdError: _FENCED,
    client.OutOfOrderSequenceNumberError: _FENCED,
    client.DuplicateSequenceNumberError: _FENCED,
    client.InvalidTxnStateError: _FENCED,
    client.TransactionAbortableError: _FENCED,
    client.TransactionCoordinatorFencedError: _FENCED,
    client.InvalidTransactionTimeoutError: (
        RefusedError,
        "Raise the broker's transaction.max.timeout.ms.",
    ),
    client.InvalidCommitOffsetSizeError: (
        RefusedError,
        "Raise max.message.bytes on the topic __consumer_offsets.",
    ),
    # Groups.
    client.FencedInstanceIdError: (InstanceFencedError, "Give each its own `fleet.instance`."),
    client.InvalidGroupIdError: (RefusedError, "Kafka does not allow this group name. Change it."),
    client.GroupMaxSizeReachedError: (RefusedError, "Raise the broker's group.max.size."),
    client.InconsistentGroupProtocolError: (
        RefusedError,
        "Check that no other program uses that consumer group.",
    ),
    # CreateTopics and DeleteRecords.
    client.InvalidPartitionsError: _CREATE,
    client.InvalidReplicationFactorError: _CREATE,
    client.InvalidReplicationAssignmentError: _CREATE,
    client.InvalidConfigurationError: _CREATE,
    client.PolicyViolationError: (RefusedError, "A policy of the broker forbids it. Allow it."),
    # The client's own errors, which have no code.
    client.IncompatibleBrokerVersion: _OLD,
    client.UnrecognizedBrokerVersion: _OLD,
    client.UnknownBrokerIdError: (UnreachableError, "That broker has left the cluster."),
    client.InvalidReceiveError: (
        RefusedError,
        "Check kafka.security_protocol, or raise kafka.receive_message_max_bytes.",
    ),
}


def translate(error: Exception, subject: str, topic: str = "") -> KafkaError:
    """Our error for one of the client's."""
    if isinstance(error.__cause__, KafkaError):
        return error.__cause__
    if type(error) in _MEANINGS:
        kind, remedy = _MEANINGS[type(error)]
    elif isinstance(error, client.RetriableError):
        # The client also raises RequestTimedOutError itself, when a broker says nothing.
        answered = isinstance(error, client.BrokerResponseError)
        silent = not answered or isinstance(error, client.RequestTimedOutError)
        kind, remedy = UnreachableError if silent else RetriableError, ""
    else:
        kind, remedy = _OTHER
    message = f"{subject}: {str(error).rstrip('.')}. {remedy}".rstrip()
    return kind(message, topic) if issubclass(kind, RecordRefusedError) else kind(message)


def error_for(code: int, subject: str, detail: str | None = None, topic: str = "") -> KafkaError:
    return translate(client.for_code(code)(*filter(None, [detail])), subject, topic)


def check(code: int, subject: str) -> None:
    if code:
        raise error_for(code, subject)


@contextmanager
def translated(subject: str) -> Iterator[None]:
    try:
        yield
    except client.KafkaError as error:
        raise translate(error, subject) from None


def first_code(response: Any) -> int:
    """The code that best says why a response, or a topic or partition in it, failed. 0 if none."""
    bystander = client.OperationNotAttemptedError.errno  # another partition has the reason
    return min(_codes(response.to_dict()), key=lambda code: code == bystander, default=0)


def _codes(answer: Any) -> Iterator[int]:
    if isinstance(answer, list):
        for item in answer:
            yield from _codes(item)
    elif isinstance(answer, dict):
        for name, item in answer.items():
            yield from [item] if name.endswith("error_code") and item else _codes(item)
