"""Times streamred through its command and through its library."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path

import yaml

from benchmarks import scan
from streamred import Reducer
from testkit import planted

COMMAND = str(Path(sys.executable).with_name("streamred"))
ALPHA = 0.8  # the scan finds an exact reduct, so that is what is timed unless stated
GROUP = 10_000

# A child starts with its parent's peak memory, so a small parent has to stand between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n[{time.perf_counter() - start}, {usage.ru_maxrss * 1024}, {usage[0] + usage[1]}]")
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Bench:
    folder: Path
    objects: int  # the usual size; the others are in proportion
    seed: int
    data: Path | None
    plot: Path | None

    def plant(self, objects, **options):
        return planted.plant(objects, seed=self.seed, **options)

    @cache  # noqa: B019
    def csv(self, objects, shape="plain"):
        path = self.folder / f"{shape}-{objects}.csv"
        with path.open("wb") as file:
            for number, batch in enumerate(planted.batches(objects, seed=self.seed, shape=shape)):
                planted.write_csv(file, *batch, start=number * planted.BATCH)
            os.fsync(file.fileno())  # or writing it back would compete with the timed run
        return path

    def against_scan(self, timing, objects, alpha=0.8):
        lo, hi, _ = self.plant(min(objects, planted.BATCH))
        return against_scan(timing, lo, hi, alpha, objects)


@dataclass(order=True)
class Timing:
    seconds: float
    reduct: list[str]
    peak_bytes: int = 0
    groups: tuple[float, ...] = ()  # the seconds of each
    result: dict = field(default_factory=dict, compare=False)  # the last JSON that it printed
    cpu_seconds: float = 0.0

    def __str__(self):
        memory = f", {self.peak_bytes / 1e9:.2f} GB" if self.peak_bytes else ""
        slowest = f", slowest group {max(self.groups):.3g} s" if self.groups else ""
        return f"{self.seconds:.3g} s, {len(self.reduct)} attributes{memory}{slowest}"


def command(*arguments, repeats=3):
    """The best of some runs, so that compiling and a cold file cache do not count."""

    def once():
        launch = [sys.executable, "-S", "-c", _LAUNCHER, COMMAND, *map(str, arguments)]
        done = subprocess.run(launch, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"streamred {arguments[0]} failed:\n{done.stderr}")
        *output, cost = done.stdout.splitlines()
        events = [json.loads(line) for line in output if line.startswith("{")]
        seconds, peak, cpu = json.loads(cost)
        result = events[-1] if events else {}
        return Timing(seconds, result.get("reduct", []), peak, result=result, cpu_seconds=cpu)

    return min(once() for _ in range(repeats))


def run_file(path, repeats=3, alpha=ALPHA, **settings):
    settings["alpha"] = alpha
    config = path.with_suffix(".yaml")
    config.write_text(yaml.safe_dump({"tables": {"t": {"input": {"file": path.name}, **settings}}}))
    return command("run", config, repeats=repeats)


def groups_of(lo, hi, labels, size=GROUP):
    for start in range(0, len(labels), size):
        yield lo[start : start + size], hi[start : start + size], labels[start : start + size]


def stream(lo, hi, labels, repeats=3, alpha=ALPHA, **settings):
    """The library, in groups of the daemon's default size."""

    def once():
        reducer = Reducer(planted.names(lo.shape[1]), alpha=alpha, **settings)
        groups = tuple(seconds(reducer.add, *group) for group in groups_of(lo, hi, labels))
        return Timing(sum(groups), reducer.reduct, groups=groups)

    return min(once() for _ in range(repeats))


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def scan_pair(lo, hi, reduct, alpha, **options):
    """The scan's seconds for one pair, on at least one attribute."""
    columns = [planted.names(lo.shape[1]).index(name) for name in reduct] or [0]
    return scan.seconds_per_pair(lo, hi, columns, alpha, **options)


def against_scan(timing, lo, hi, alpha, objects=None):
    baseline = scan_pair(lo, hi, timing.reduct, alpha) * (objects or len(lo)) ** 2 / 2
    return f"**{baseline / timing.seconds:,.0f} × the scan** ({baseline:,.1f} s): {timing}"


def print_table(heads, rows):
    """In Markdown, each row as soon as it is known."""
    for row in chain([heads, ["---"] * len(heads)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print(flush=True)
