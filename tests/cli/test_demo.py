"""`streamred demo`, here and as users install it."""

import csv
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from streamred.cli.demo import DAYS_PER_GROUP
from streamred.config.model import Grouping, Input, TableConfig
from streamred.sample import WEATHER
from streamred.service.tables.files import stream_file
from testkit.command import streamred
from testkit.programs import program
from tests.support import naive

ROOT = Path(__file__).parents[2]


def test_what_the_demo_says_is_true():
    days = {row["id"]: row for row in csv.DictReader(WEATHER.read_text().splitlines())}

    table = TableConfig(input=Input(file=str(WEATHER)), group=Grouping(size=DAYS_PER_GROUP))
    events = [step.event for step in stream_file("weather", table) if step.event]

    def alike(pair, name, scale):
        radius = scale.radius.get(name, 0)
        ranges = [
            (float(d[f"{name}_min"]) - radius, float(d[f"{name}_max"]) + radius) for d in pair
        ]
        return naive.similar(*ranges, scale.alpha, "jaccard")

    shown = streamred("demo")
    versions = shown.stdout.split("\nVersion ")[1:]
    assert len(versions) > 1 and "cannot show" not in shown.stderr
    for version, event in zip(versions, events, strict=True):
        reduct = version.splitlines()[0].split(": ")[1].split(", ")
        assert reduct == event.reduct and version.count("±") == len(reduct)
        assert ("the proof says little" in " ".join(version.split())) == (event.kept < 0.5)
        for claim in version.split("\n+ ")[1:]:
            pair = [days[day] for day in re.findall(r"[A-Z]{3}-2013-\d\d-\d\d", claim)]
            assert pair[0]["weather"] != pair[1]["weather"]
            verdicts = ["alike" if alike(pair, name, event.scale) else "apart" for name in reduct]
            assert re.findall(r"\d +(alike|apart)", claim) == verdicts
            assert verdicts.count("apart") == 1
            assert reduct[verdicts.index("apart")] == claim.split()[0]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow  # it installs the package and compiles every kernel
@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=pytest.mark.soak)])
def test_it_runs_from_a_read_only_installation_and_compiles_once(source, tmp_path):
    installation, home = tmp_path / "installation", tmp_path / "home"
    home.mkdir()
    venv.create(installation)
    pip = [sys.executable, "-m", "pip", "--python", installation / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", source(tmp_path)], check=True)
    command = [installation / "bin/streamred", "demo"]
    if os.geteuid() == 0:  # root could write there all the same
        command = [program("unshare"), "--user", "--map-user=1000", "--map-group=1000", *command]

    subprocess.run(["chmod", "-R", "a-w", installation], check=True)
    try:
        first, second = (
            subprocess.run(command, cwd=home, env={"HOME": home}, capture_output=True, text=True)
            for _ in range(2)
        )
        assert (first.returncode, second.returncode, second.stderr) == (0, 0, ""), first.stderr
        assert "Compiling" in first.stderr
        assert "readings will do" in first.stdout
        assert first.stdout == second.stdout
        assert not any(installation.rglob("*.nbi"))
    finally:
        subprocess.run(["chmod", "-R", "u+w", installation], check=True)
