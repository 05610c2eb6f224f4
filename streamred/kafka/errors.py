"""What can go wrong with Kafka. No error of the client library leaves this package."""

from streamred.model.errors import ConfigError, DataError, StreamredError, TransientError


class KafkaError(StreamredError):
    """A request to the cluster failed."""


class RetriableError(KafkaError, TransientError):
    """The same work can succeed later."""


class UnreachableError(RetriableError):
    """No answer came, so a request that was sent may or may not have taken effect."""


class UnknownTopicError(RetriableError):
    """The topic does not exist, or not with this id, or the broker has yet to learn of it."""


class FencedError(RetriableError):
    """The producer must be initialised again."""


class TransactionTimeoutError(RetriableError):
    """A commit failed after its transaction had been open for its timeout or longer."""


class RefusedError(KafkaError):
    """Retrying cannot help. The message names the cause and the remedy."""


class LoginError(RefusedError, ConfigError):
    """The credentials are wrong or missing."""


class InstanceFencedError(RefusedError):
    """Another process has joined the group under this instance's name."""


class RecordRefusedError(RefusedError):
    """The topic does not take this record, though it may take others."""

    def __init__(self, message: str, topic: str = "") -> None:
        super().__init__(message)
        self.topic = topic


class RecordTooLargeError(RecordRefusedError):
    """One record alone is over the topic's max.message.bytes."""


class InvalidRecordError(RecordRefusedError):
    """Such as a record without a key on a compacted topic."""


class LostRecordsError(DataError):
    """Reading cannot go on from `offset`, and can from `resume_at`. The caller adds the remedy."""

    def __init__(self, fact: str, topic: str, partition: int, offset: int, resume_at: int) -> None:
        super().__init__(f"topic {topic}, partition {partition}: {fact}")
        self.topic, self.partition = topic, partition
        self.offset, self.resume_at = offset, resume_at


class ExpiredError(LostRecordsError):
    """The log now starts after the offset, at `resume_at`."""


class TruncatedError(LostRecordsError):
    """What was read from `resume_at` on is no longer in the log."""


class UnreadableBatchError(LostRecordsError):
    """The batch at the offset is damaged. `resume_at` follows it."""
