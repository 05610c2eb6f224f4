"""The image comes with every kernel that the daemon uses, so a container compiles none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from streamred.sample import WEATHER
from testkit import telemetry
from testkit.command import STREAMRED
from testkit.servers import free_port
from tests.support import readings
from tests.support.plant import Plant

DEPLOY = Path(__file__).parents[2] / "deploy"

# Every module is loaded, or the kernels of one that the script forgot would go unseen.
UNCOMPILED = """
import importlib, pkgutil, streamred
from numba.core.dispatcher import Dispatcher

names = [module.name for module in pkgutil.walk_packages(streamred.__path__, "streamred.")]
daemons = {"engine", "formats", "jit", "kafka", "model", "readings", "service"}
modules = [importlib.import_module(name) for name in names if name.split(".")[1] in daemons]
kernels = {k for module in modules for k in vars(module).values() if isinstance(k, Dispatcher)}
parts = {name for kernel in kernels for name in kernel.py_func.__code__.co_names}
entries = [k for k in kernels if k.targetoptions.get("nogil") and k.__name__ not in parts]
print(len(entries) > 5, [kernel.__name__ for kernel in entries if not kernel.signatures])
"""


def output(*command, **variables):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_script_reaches_every_kernel_of_the_daemon():
    script = (DEPLOY / "compile_kernels.py").read_text() + UNCOMPILED
    assert output(sys.executable, "-c", script) == "True []\n"


@pytest.mark.slow
def test_a_daemon_that_starts_as_in_the_image_compiles_nothing(broker, tmp_path):
    """A kernel is compiled anew for each layout of its arrays, which only a real run shows."""
    image, cache = tmp_path / "opt", tmp_path / "kernels"
    image.mkdir()
    wrapper = "sh", shutil.copy(DEPLOY / "with-kernels.sh", image)
    output(*wrapper, sys.executable, DEPLOY / "compile_kernels.py", NUMBA_CACHE_DIR=str(cache))
    cache.rename(image / "kernels")

    def check(config, *arguments):
        command = *wrapper, *STREAMRED, "run", config, *arguments
        lines = output(*command, NUMBA_CACHE_DIR=str(cache), NUMBA_DEBUG_CACHE="1").splitlines()
        assert any("data loaded" in line for line in lines)
        assert [line for line in lines if "data saved" in line] == []

    with Plant(broker, tmp_path, tables=2, group={"size": 2000, "wait": "100ms"}) as plant:
        plant.config["tables"]["t0"] |= {"upsert": True, "window": {"objects": 3000, "age": "1h"}}
        plant.config["tables"]["t1"] |= {"window": None, "tolerance": 0.05}
        for _ in "a first start", "a recovery":
            plant.feed(5000)
            check(plant.write_config(http={"port": free_port()}), "--until-end")
    with Plant(broker, tmp_path, alpha="auto", group={"size": 100}) as plant:
        labels, (scans, log) = broker.topic("maintenance"), readings.plant(seconds=7200)
        plant.table.update(readings.settings("telegraf", {"topic": labels}))
        broker.send(labels, telemetry.flat_messages(log))
        for half in scans[::2], scans[1::2]:
            broker.send(plant.input(), telemetry.telegraf_messages(half))
            check(plant.write_config(http={"port": free_port()}), "--until-end")
    config = tmp_path / "file.yaml"
    config.write_text(yaml.safe_dump({"tables": {"t": {"input": {"file": str(WEATHER)}}}}))
    check(config)
