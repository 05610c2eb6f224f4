"""The `streamred` command with a terminal as its standard output."""

import os
import pty
import subprocess
from contextlib import suppress

from testkit.command import STREAMRED


def on_terminal(*arguments):
    """What it showed. It must succeed."""
    reader, terminal = pty.openpty()
    command, shown = [*STREAMRED, *map(str, arguments)], b""
    with subprocess.Popen(command, stdout=terminal, stderr=subprocess.DEVNULL) as process:
        os.close(terminal)
        with suppress(OSError), open(reader, "rb", buffering=0) as screen:  # noqa: PTH123
            while chunk := screen.read(4096):
                shown += chunk
    assert process.returncode == 0
    return shown.decode()
