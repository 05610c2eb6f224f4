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
from streamred.service.snapshots.store import SnapshotStore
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
    if folder == "kubernetes":  # the pods must meet, and find each other's snapshots
        assert config.fleet.name and str(config.snapshots.path).startswith("s3://")


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    unit = tmp_path / "streamred.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/streamred/bin", str(Path(sys.executable).parent)))
    analyze = program("systemd-analyze")
    assert unit.name not in output(analyze, "verify", unit)  # a warning names the file
    output(analyze, "security", "--offline=true", "--threshold=20", unit)


def test_the_dockerfile_needs_no_buildkit_and_its_context_has_what_it_copies():
    text = (DEPLOY / "Dockerfile").read_text()
    assert not re.search(r"TARGET(ARCH|OS|PLATFORM)|BUILDPLATFORM|--(mount|chmod|link)|<<", text)
    assert not list(DEPLOY.glob("*.dockerignore")), "only BuildKit reads one beside the Dockerfile"
    lines = re.findall(r"^COPY (?!--from)(.*) \S+$", text, re.MULTILINE)
    copied = {source for line in lines for source in line.split()}
    admitted = re.findall(r"^!(.*)", (DEPLOY.parent / ".dockerignore").read_text(), re.MULTILINE)
    assert copied == set(admitted)
    assert all((DEPLOY.parent / source).exists() for source in copied)
