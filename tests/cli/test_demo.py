"""`streamred demo`, here and as users install it."""

import csv
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from streamred.sample import WEATHER
from testkit.command import streamred
from testkit.programs import program
from tests.support import naive

ROOT = Path(__file__).parents[2]


def test_what_the_demo_says_is_true():
    days = {row["id"]: row for row in csv.DictReader(WEATHER.read_text().splitlines())}

    def alike(first, second, name):
        ranges = [(float(day[f"{name}_min"]), float(day[f"{name}_max"])) for day in (first, second)]
        return naive.similar(*ranges, 0.8, "jaccard")

    versions = streamred("demo").stdout.split("\nVersion ")[1:]
    assert len(versions) > 1
    for version in versions:
        reduct = version.splitlines()[0].split(": ")[1].split(", ")
        for claim in version.split("\n+ ")[1:]:
            first, second = (days[day] for day in re.findall(r"[A-Z]{3}-2013-\d\d-\d\d", claim))
            assert first["weather"] != second["weather"]
            assert [name for name in reduct if not alike(first, second, name)] == claim.split()[:1]
            shown = [int(share) for share in re.findall(r"(\d+)% (?:alike|apart)", claim)]
            assert all(
                share >= 80 if alike(first, second, name) else share <= 80
                for name, share in zip(reduct, shown, strict=True)
            )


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
        assert "readings are enough" in first.stdout
        assert first.stdout == second.stdout
        assert not any(installation.rglob("*.nbi"))
    finally:
        subprocess.run(["chmod", "-R", "u+w", installation], check=True)
