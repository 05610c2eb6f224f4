"""The live page in Chromium, while a daemon with default settings takes objects as fast as it can.

python -m benchmarks.page [--objects N] [--seconds N] [--rounds N] [--seed N]
"""

import argparse
import itertools
import json
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.harness import seconds
from testkit import planted
from testkit.command import STREAMRED, write_config
from testkit.runners.browser import chromium
from testkit.scrape import get
from testkit.servers import LOOPBACK, free_port, spawn, wait_until

ATTRIBUTES, LOADS = 24, 5
PATIENCE_SECONDS = 900


class Stream:
    """A daemon whose window is full, and whose standard input is never empty until `end`."""

    def __init__(self, process, port, objects, seed):
        self.process, self.port, self.url = process, port, f"http://{LOOPBACK}:{port}/"
        self._ending = threading.Event()
        # More than the window holds, so that an object has left before it comes again.
        batches = planted.batches(objects * 5 // 4, ATTRIBUTES, seed=seed)
        blocks = [b"\n".join([*planted.messages(*batch), b""]) for batch in batches]
        self._feeder = threading.Thread(target=self._feed, args=[blocks], daemon=True)
        self._feeder.start()
        wait_until(lambda: self.table().get("seen", 0) > objects, "a full window", PATIENCE_SECONDS)

    def _feed(self, blocks):
        with suppress(BrokenPipeError):
            for block in itertools.cycle(blocks):
                if self._ending.is_set():
                    return
                self.process.stdin.write(block)
                self.process.stdin.flush()

    def end(self):
        self._ending.set()
        self._feeder.join()
        wait_until(lambda: self.load(1) < 0.1, "the daemon to rest", PATIENCE_SECONDS)

    def table(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the daemon has exited with code {self.process.returncode}")
        return json.loads(get(self.port, "/tables/t")[1] or "{}")

    def rate(self, duration):
        """Objects a second."""
        return per_second(lambda: self.table()["seen"], duration)

    def load(self, duration):
        """The daemon's share of one core."""
        return per_second(lambda: sum(psutil.Process(self.process.pid).cpu_times()[:2]), duration)


def per_second(count, duration):
    before, started = count(), time.perf_counter()
    time.sleep(duration)
    return (count() - before) / (time.perf_counter() - started)


@contextmanager
def streaming(folder, objects, seed):
    port, table = free_port(), {"input": {"file": "-"}, "window": {"objects": objects}}
    table |= {"attributes": planted.names(ATTRIBUTES), "decision": "decision"}
    config = write_config(folder, tables={"t": table}, http={"port": port})
    process = spawn([*STREAMRED, "run", config], folder / "log", stdin=subprocess.PIPE)
    try:
        yield Stream(process, port, objects, seed)
    except Exception as error:
        error.add_note((folder / "log").read_text()[-2000:])
        raise
    finally:
        process.kill()
        process.wait()


def loading(stream, tab):
    first, *later = (seconds(tab.goto, stream.url) for _ in range(LOADS))
    held = f"{stream.table()['objects']:,} held"
    yield f"The page loads, {held}", f"{first:.2f} s at first, then at most {max(later):.2f} s"


def asking(stream, tab):
    def ask():
        tab.get_by_role("button", name="Work it out").click()
        tab.locator("#answer h3", has_text="Without").wait_for()

    for title, count in ("one attribute", 1), ("the whole reduct", None):
        tab.goto(stream.url)
        for box in tab.locator("#question .used input").all()[:count]:
            box.check()
        yield f"A what-if for {title}", f"{seconds(ask):.2f} s"


def with_and_without(measure, stream, tab, options):
    """In turns, and each goes first as often, so that a drift of the machine favours neither."""
    found = {stream.url: [], "about:blank": []}
    for number in range(options.rounds):
        for url in list(found)[:: 1 if number % 2 else -1]:
            tab.goto(url)
            found[url].append(measure(options.seconds))
    return found.values()


def cost(stream, tab, options):
    shown, hidden = with_and_without(stream.rate, stream, tab, options)
    alone = statistics.mean(hidden)
    losses = [(without - with_it) / alone for with_it, without in zip(shown, hidden, strict=True)]
    error = statistics.stdev(losses) / len(losses) ** 0.5
    lost = f"{statistics.mean(losses):.1%} ± {error:.1%} of {alone:,.0f} objects/s"
    yield "An open page costs the stream, with the browser on the same cores", lost

    stream.end()
    # The median, since a last assessment of the table may fall in any turn.
    shown, hidden = map(statistics.median, with_and_without(stream.load, stream, tab, options))
    yield "An open page costs a resting daemon", f"{shown - hidden:.1%} of one core"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=10, help="of each turn")
    parser.add_argument("--rounds", type=int, default=8, help="each has a turn with and without")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium() as browser,
        streaming(Path(folder), options.objects, options.seed) as stream,
    ):
        tab = browser.new_page()
        print("| Work | Result |\n|---|---|")
        parts = loading(stream, tab), asking(stream, tab), cost(stream, tab, options)
        for work, result in itertools.chain(*parts):
            print(f"| {work} | {result} |", flush=True)


if __name__ == "__main__":
    main()
