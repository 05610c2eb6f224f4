"""The benchmarks and the demo still run. Each is a process of its own, and is not imported."""

import subprocess
import sys
from pathlib import Path

import pytest

from testkit.programs import program

ROOT = Path(__file__).parents[2]
TINY = "--objects", "10000"
ENGINE_PARTS = (
    "headline shapes growth library single hard window commands formats algorithms proofs frames"
)


def output(*arguments):
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rows(table):
    """Those of a Markdown table that have a figure."""
    return [
        line for line in table.splitlines() if line.startswith("| ") and any(map(str.isdigit, line))
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "module", ["kafka", "papers", "peers", "quality", "quality.rules", "quality.exceptions"]
)
def test_a_benchmark_finds_all_that_it_imports(module):
    assert "usage:" in output(f"benchmarks.{module}", "--help")


@pytest.mark.slow
def test_the_demo_on_a_broker(broker):
    shown = output("scripts.kafka_demo")
    assert '"version":1,' in shown.replace(" ", "") and "pump0@2025-01-01T" in shown
    assert "flow, heat, shake" in shown.rpartition("streamred status")[2]


@pytest.mark.soak
@pytest.mark.parametrize("part", ENGINE_PARTS.split())
def test_a_part_of_the_benchmarks_at_a_tiny_size(part):
    assert rows(output("benchmarks", part, *TINY))


@pytest.mark.soak
def test_the_benchmarks_on_a_broker_at_a_tiny_size(broker):
    program("weed", "seaweedfs")
    assert len(rows(output("benchmarks", "kafka", *TINY))) >= 12
    assert len(rows(output("benchmarks", "stored", *TINY))) >= 6
