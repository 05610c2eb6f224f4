"""Every speed benchmark, on a fresh seed.

python -m benchmarks [PART ...] [--objects N] [--seed N] [--data FOLDER] [--peer PYTHON]
"""

import argparse
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.engine import PARTS, Bench

EVERY_PART = [*PARTS, "kafka", "readings", "page", "peers"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"default: {', '.join(EVERY_PART)}"
    )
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
    parts = options.parts or EVERY_PART
    if unknown := set(parts) - set(EVERY_PART):
        parser.error(f"no part {unknown.pop()!r}; choose from {', '.join(EVERY_PART)}")

    print(f"Seed {options.seed}\n\n| Work | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.objects, options.seed, options.data, options.plot)
        for name in (name for name in parts if name in PARTS):
            for work, result in PARTS[name](bench):
                print(f"| {work} | {result} |", flush=True)
    if "kafka" in parts:
        _run("kafka", "--objects", options.objects)
    if "readings" in parts:
        _run("readings", "--messages", 4 * options.objects)
    if "page" in parts:
        _run("page", "--objects", options.objects, "--seed", options.seed)
    if "peers" in parts and options.peer:
        data = ["--data", options.data] if options.data else []
        _run("peers", "--peer", options.peer, "--seed", options.seed, *data)
    for part, option in ("real", "data"), ("peers", "peer"):
        if part in parts and not getattr(options, option):
            print(f"\nNot run: `{part}` needs --{option}.")


def _run(module, *arguments):
    print(flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)], check=True)


main()
