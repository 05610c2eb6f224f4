"""Failures that the user can put right. Each message says where, why and what to do."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class StreamredError(Exception):
    """Shown as a message, never as a traceback."""

    exit_code = 1


class UsageError(StreamredError, ValueError):
    """A command or function was called in a way that cannot work."""

    exit_code = 2


class DataError(StreamredError, ValueError):
    """The data or the stored state cannot be used."""

    exit_code = 65


class ConfigError(StreamredError, ValueError):
    """A setting is unknown or has a bad value."""

    exit_code = 78


class TransientError(StreamredError):
    """A failure that can pass, so the work is tried again."""


class NewerReleaseError(DataError):
    """A later release wrote this state. It is sound, so it must be neither skipped nor replaced."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest valid spelling, or else the valid ones."""
    names = list(known)
    if nearest := get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    shown = ", ".join(map(repr, names[:12]))
    return f"Choose from {shown}{', ...' if len(names) > 12 else '.'}"


@contextmanager
def placed(prefix: str) -> Iterator[None]:
    """Prefix an error, which starts with a setting's name, with where that setting is."""
    try:
        yield
    except (ConfigError, UsageError) as error:
        raise ConfigError(f"{prefix}{error}") from None
