"""Why a table cannot go on, for now or until an operator acts."""

from streamred.model.errors import ConfigError, DataError, StreamredError, TransientError


class NotYetError(TransientError):
    """The table cannot go on for the moment, and will try again."""


class SnapshotElsewhereError(NotYetError):
    """Only another instance has the snapshot that the table needs."""


class LabelsUnreadableError(NotYetError):
    """The table's file of labels is missing, or cannot be understood."""


class ReopenError(StreamredError):
    """The table in memory is out of date, and must be opened again."""


class InputLostError(DataError):
    """Records that the table needs have left the topic, or are no longer what they were."""


class TombstonesLostError(InputLostError):
    """Compaction may have removed deletions before they were read."""

    def __init__(self, message: str, *, is_topic_whole: bool = False) -> None:
        super().__init__(message)
        self.is_topic_whole = is_topic_whole  # it has every key that lives, since nothing expires


class UnapprovedChangeError(ConfigError):
    """New settings would discard data, and `streamred apply` has not allowed that."""


class NoMemoryError(StreamredError):
    """A copy of the table would not fit beside whatever else runs here."""
