"""Tables for the page to show: in a real daemon, and in this process."""

import json
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from streamred.config.model import Grouping, Input, TableConfig
from streamred.service.monitoring.metrics import Metrics
from streamred.service.tables.files import stream_file
from streamred.service.tables.monitor import Monitor
from streamred.service.web.server import serve
from testkit.command import STREAMRED, write_config
from testkit.scrape import get
from testkit.servers import LOOPBACK, free_port, spawn, wait_until


def lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


@contextmanager
def daemon(folder, tables, **http):
    """`streamred run`, with a table that reads what is given to `send`."""
    port = free_port()
    config = write_config(folder, tables=tables, http={"port": port, **http})
    log = folder / "daemon.log"

    def send(rows):
        process.stdin.write(lines(rows))
        process.stdin.flush()

    with spawn([*STREAMRED, "run", config], log, stdin=subprocess.PIPE) as process:
        try:
            wait_until(lambda: get(port, "/healthz")[0] or process.poll(), "the server")
            assert process.poll() is None, log.read_text()
            url = f"http://{LOOPBACK}:{port}/"
            yield SimpleNamespace(url=url, port=port, send=send, process=process, log=log)
        finally:
            process.kill()


def finished(path, name="t", size=100, **settings):
    """The monitor of a table that has read that file."""
    monitor = Monitor(name, Metrics())
    config = TableConfig(input=Input(file=str(path)), group=Grouping(size=size), **settings)
    for _ in stream_file(name, config, monitor):
        pass
    return monitor


def served(monitors, token=None, **more):
    """Yields the port."""
    status = {"monitors": lambda: monitors, "owners": dict, "instance": lambda: None}
    status |= {"reload_problem": None, "unhealthy": lambda: None, **more}
    return serve(LOOPBACK, 0, Metrics(), SimpleNamespace(**status), token)
