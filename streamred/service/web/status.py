"""What the server asks of the daemon."""

from collections.abc import Mapping
from typing import Any, Protocol

from streamred.service.tables.monitor import Monitor


class Status(Protocol):
    """It is called on the server's threads, and nothing in it may block."""

    @property
    def reload_problem(self) -> str | None:
        """Why the configuration's file was last refused, if it still is."""

    def unhealthy(self) -> str | None:
        """Why the process should be restarted, if it should."""

    def unready(self) -> str | None:
        """Why it cannot work at the moment, if it cannot."""

    def tables(self) -> Mapping[str, Mapping[str, Any]]:
        """For each table, a JSON document in the shape of an event."""

    def monitors(self) -> Mapping[str, Monitor | None]:
        """Of every table, and None for one that is not here."""

    def owners(self) -> Mapping[str, str]:
        """The instance that has each table, as far as a fleet knows."""

    def instance(self) -> str | None:
        """This one's name in its fleet."""
