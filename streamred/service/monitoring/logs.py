"""Logs on standard error: JSON Lines for machines, plain lines for a terminal.

Log with the standard library, a fixed message, and the details as fields:
`log.info("recovered", extra={"table": name, "objects": count})`.
"""

import json
import logging
import re
import sys
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from math import inf
from typing import Any

from streamred.model.verdicts import timestamp

_SECRET_SETTING = re.compile("password|secret|token")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_REPEAT_SECONDS = 30
_TALLY_SECONDS = 60


def configure(level: str = "info", settings: Iterable[Mapping[str, Any]] = ()) -> None:
    """Set up the process's logging. The passwords, keys and tokens in `settings` are masked."""
    secrets = [
        str(value)
        for section in settings
        for key, value in section.items()
        if value and _SECRET_SETTING.search(key)
    ]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Lines(secrets, as_json=not sys.stderr.isatty()))
    handler.addFilter(_Repeats())
    # Libraries stay at warnings: the Kafka client's debug lines hold whole requests.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("streamred").setLevel(level.upper())
    logging.captureWarnings(True)


class Tally:
    """A warning about something frequent: at once, and then a line a minute with a count."""

    def __init__(self, logger: logging.Logger, message: str, **details: object) -> None:
        self._logger, self._message, self._details = logger, message, details
        self._count, self._next_at = 0, -inf
        self._first: dict[str, object] = {}

    def add(self, count: int, **first: object) -> None:
        """`first` describes the first of them, and is logged if they open a new line."""
        if count and not self._count:
            self._first = first
        self._count += count
        if time.monotonic() >= self._next_at:
            self.flush()

    def flush(self) -> None:
        if self._count:
            details = self._details | self._first | {"count": self._count}
            self._logger.warning(self._message, extra=details)
            self._count, self._next_at = 0, time.monotonic() + _TALLY_SECONDS


class _Repeats(logging.Filter):
    """In an outage the Kafka client complains of every attempt. Once in a while is enough."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("streamred"):
            return True
        place = record.pathname, record.lineno
        if 0 <= record.created - self._last.get(place, 0) < _REPEAT_SECONDS:
            return False
        self._last[place] = record.created
        return True


class _Lines(logging.Formatter):
    def __init__(self, secrets: list[str], as_json: bool) -> None:
        super().__init__()
        # A secret may also arrive inside a repr. Longest first, since one may contain another.
        forms = {form for secret in secrets for form in (secret, repr(secret)[1:-1])}
        self._secrets = sorted(forms, key=len, reverse=True)
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        details = {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        if record.exc_info and record.name.startswith("kafka"):  # an outage is not a crash
            details["reason"] = repr(record.exc_info[1])
        elif record.exc_info:
            details["traceback"] = self.formatException(record.exc_info)
        details, message = self._masked(details), self._masked(record.getMessage())
        level = record.levelname.lower()
        if self._as_json:
            stamp = timestamp(record.created)
            head = {"time": stamp, "level": level, "logger": record.name, "message": message}
            return json.dumps(head | details)
        moment = datetime.fromtimestamp(record.created, UTC)
        traceback = details.pop("traceback", "").splitlines()
        pairs = "".join(f" {key}={value}" for key, value in details.items())
        lines = [f"{moment.astimezone():%H:%M:%S} {level:<7} {message}{pairs}", *traceback]
        return "\n".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)

    def _masked(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, Mapping):
            return {str(key): self._masked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._masked(item) for item in value]
        text = str(value)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text
