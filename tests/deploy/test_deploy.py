"""Each file in deploy/, checked by the tool that will read it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from streamred.config.loader import load
from streamred.kafka.clients import client_settings
from streamred.service.durability.snapshots import SnapshotStore
from testkit.programs import program

DEPLOY = Path(__file__).parents[2] / "deploy"


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_prometheus_accepts_its_configuration():
    checked = output(program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    assert "rules found" in checked


def test_each_alert_fires_when_it_should():
    cases = Path(__file__).with_name("alerts.test.yaml")
    output(program("promtool"), "test", "rules", cases)
    alerts = set(re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/alerts.yaml").read_text()))
    assert alerts == set(re.findall(r'alertname="(\w+)"', cases.read_text()))


def test_compose_publishes_on_loopback_and_mounts_files_that_exist():
    compose = program("docker-compose", "docker-compose")
    model = output(compose, "--file", DEPLOY / "compose/compose.yaml", "config", "--format", "json")
    services = json.loads(model)["services"].values()
    assert {port["host_ip"] for s in services for port in s.get("ports", ())} == {"127.0.0.1"}
    mounts = [mount for service in services for mount in service["volumes"]]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")


def test_the_manifests_follow_the_kubernetes_schema():
    built = output(program("kustomize", "kustomize"), "build", DEPLOY / "kubernetes")
    resources = {resource["kind"]: resource for resource in yaml.safe_load_all(built)}
    for resource in resources.values():
        kubernetes_validate.validate(resource, "1.33", strict=True)
    fleet = resources["StatefulSet"]["spec"]
    assert fleet["replicas"] > 1
    mounted = fleet["template"]["spec"]["volumes"][0]["configMap"]["name"]
    assert mounted == resources["ConfigMap"]["metadata"]["name"]


@pytest.mark.parametrize("folder", ["compose", "kubernetes"])
def test_the_daemon_accepts_the_example_configuration(folder, monkeypatch):
    path = DEPLOY / folder / "config.yaml"
    for variable in re.findall(r"\$\{(\w+)\}", path.read_text()):
        monkeypatch.setenv(variable, "example")
    config = load(path)
    assert client_settings(config.kafka)["bootstrap_servers"]
    SnapshotStore(config.snapshots.path, config.snapshots.options).close()


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    unit = tmp_path / "streamred.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/streamred/bin", str(Path(sys.executable).parent)))
    analyze = program("systemd-analyze")
    assert unit.name not in output(analyze, "verify", unit)  # a warning names the file
    output(analyze, "security", "--offline=true", "--threshold=20", unit)


UNCOMPILED = """
import sys
from numba.core.dispatcher import Dispatcher

modules = [module for name, module in sys.modules.items() if name.startswith("streamred.")]
kernels = [k for module in modules for k in vars(module).values() if isinstance(k, Dispatcher)]
parts = {name for kernel in kernels for name in kernel.py_func.__code__.co_names}
entries = [k for k in kernels if k.targetoptions.get("nogil") and k.__name__ not in parts]
print(len(entries) > 5, [kernel.__name__ for kernel in entries if not kernel.signatures])
"""


def test_the_image_compiles_every_kernel_of_the_daemon():
    script = (DEPLOY / "compile_kernels.py").read_text() + UNCOMPILED
    assert output(sys.executable, "-c", script) == "True []\n"
