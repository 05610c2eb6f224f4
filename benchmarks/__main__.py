"""Every speed benchmark, on a fresh seed, under the headings of docs/benchmarks/performance.md.

python -m benchmarks [PART ...] [--objects N] [--seed N] [--data FOLDER] [--peer PYTHON]
"""

import argparse
import secrets
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import commands, engine, frames
from benchmarks.harness import Bench, print_table


def _pairs(part):
    return lambda bench, _: print_table(["Work", "Result"], part(bench))


def _table(part):
    return lambda bench, _: print_table(next(rows := part(bench)), rows)


def _run(module, *arguments):
    subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)], check=True)
    print()


def _page(bench, _):
    _run("page", "--objects", bench.objects, "--seed", bench.seed, "--seconds", 4)


def _peers(bench, peer):
    data = ["--data", bench.data] if bench.data else []
    _run("peers", "--peer", peer, "--seed", bench.seed, *data)


# Each part's heading, and what prints its table.
PARTS = {
    "readings": ("Raw readings", lambda b, _: _run("readings", "--messages", 4 * b.objects)),
    "growth": ("Files", _pairs(engine.growth)),
    "headline": ("Files", _pairs(engine.headline)),
    "shapes": ("Files", _pairs(engine.shapes)),
    "kafka": ("Kafka", lambda b, _: _run("kafka", "--objects", b.objects, "--seed", b.seed)),
    "page": ("The live page", _page),
    "library": ("The library", _pairs(engine.library)),
    "real": ("The library", _pairs(engine.real)),
    "single": ("The library", _pairs(engine.single)),
    "calls": ("One object a call", _pairs(engine.calls)),
    "hard": ("Where an index has trouble", _pairs(engine.hard)),
    "window": ("Windows", _pairs(engine.window)),
    "peers": ("Nominal tables", _peers),
    "frames": ("Frames and scikit-learn", _table(frames.frames)),
    "forward": ("Frames and scikit-learn", lambda *_: _run("quality", "speed")),
    "commands": ("Other commands", _table(commands.commands)),
    "formats": ("Other commands", _table(commands.formats)),
    "algorithms": ("Other commands", _table(commands.algorithms)),
    "proofs": ("Other commands", _table(commands.proofs)),
    "stored": ("Other commands", _table(commands.stored)),
}
NEEDS = {"real": "data", "peers": "peer"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {', '.join(PARTS)}")
    parser.add_argument(
        "--objects",
        type=int,
        default=1_000_000,
        help="10,000 checks that all runs; figures need 200,000",
    )
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10_000))
    parser.add_argument("--data", type=Path, help="a folder with interval/ and nominal/ tables")
    parser.add_argument("--peer", help="a Python that has scikit-rough")
    parser.add_argument("--plot", type=Path, help="where `growth` saves its plot")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")

    print(f"Seed {options.seed}\n")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.objects, options.seed, options.data, options.plot)
        failed = [name for name in options.parts or PARTS if not _measure(name, bench, options)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


def _measure(name, bench, options):
    """Whether it went well. One that fails, say for want of Java, does not stop the others."""
    heading, part = PARTS[name]
    print(f"## {heading}: `{name}`\n", flush=True)
    if name in NEEDS and not getattr(options, NEEDS[name]):
        print(f"Not run: it needs --{NEEDS[name]}.\n")
        return True
    start = time.perf_counter()
    try:
        part(bench, options.peer)
    except Exception:
        traceback.print_exc()
        return False
    print(f"The part took {time.perf_counter() - start:.0f} s.\n")
    return True


main()
