"""The `streamred` command in a process of its own, seen from outside."""

import json
import subprocess
import sys

import yaml

from testkit.scrape import get
from testkit.servers import free_port, spawn, unique, wait_until

STREAMRED = [sys.executable, "-m", "streamred"]


def write_config(folder, **sections):
    """A new configuration file. It serves HTTP on a free port."""
    path = folder / f"{unique('config')}.yaml"
    path.write_text(yaml.safe_dump({"http": {"port": free_port()}, **sections}))
    return path


def streamred(*arguments, code=0, typed="", seconds=120):
    """Run a command to its end, and check its exit code."""
    command = [*STREAMRED, *map(str, arguments)]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=seconds)
    if done.returncode != code:
        raise AssertionError(f"exit code {done.returncode}, not {code}:\n{done.stderr[-4000:]}")
    return done


class Daemon:
    """`streamred run` for the length of a `with` block."""

    def __init__(self, config, *arguments):
        self.port = yaml.safe_load(config.read_text())["http"]["port"]
        self.log = config.with_suffix(".log")
        self.log.unlink(missing_ok=True)
        self.process = spawn([*STREAMRED, "run", config, *arguments], self.log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.process.terminate()
        return self.process.wait(120)

    def running(self):
        """The tables that it runs, as /tables shows them."""
        if self.process.poll() is not None:
            raise AssertionError(f"the daemon has exited:\n{self.log.read_text()[-4000:]}")
        tables = json.loads(get(self.port, "/tables")[1] or "{}")
        return {name: table for name, table in tables.items() if table["state"] == "running"}

    def wait_for(self, table, seen, seconds=180):
        """Wait until the table has accepted so many objects, and return it."""

        def arrived():
            shown = self.running().get(table, {})
            return shown.get("seen", -1) >= seen and shown

        return wait_until(arrived, f"{seen:,} objects in {table}", seconds)
