"""Raw readings through a real broker: `make kafka-demo`. Everything is removed at the end."""

import gzip
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from testkit.broker import Broker
from testkit.command import STREAMRED, Daemon, write_config
from testkit.servers import UnavailableError, wait_until

EXAMPLE = Path(__file__).parents[1] / "deploy" / "compose" / "config.yaml"
READINGS = EXAMPLE.parent / "plant" / "telemetry.jsonl.gz"


def step(text):
    print(f"\n== {text}", flush=True)


def main():
    step("Starting a Kafka broker. The first time, it is downloaded.")
    with Broker() as broker, tempfile.TemporaryDirectory() as folder:
        tables = yaml.safe_load(EXAMPLE.read_text())["tables"]
        kafka = {"bootstrap_servers": broker.address}
        config = write_config(Path(folder), kafka=kafka, tables=tables)
        topic = tables["pumps"]["input"]["topic"]
        shutil.copytree(READINGS.parent, Path(folder, "plant"))
        with broker.admin() as admin:
            admin.create_topics([topic], wait_for_metadata=True)

        def command(*arguments):
            step(" ".join(["streamred", *arguments]))
            subprocess.run([*STREAMRED, *arguments, "--config", config], check=True, cwd=folder)

        step("streamred run, in the background. The first time, it compiles its kernels.")
        with Daemon(config) as daemon:
            daemon.wait_for("pumps", 0)
            command("send", str(READINGS))
            sent = len(gzip.decompress(READINGS.read_bytes()).splitlines())
            wait_until(lambda: daemon.wait_for("pumps", 0)["readings"] == sent, "the readings", 180)
            command("watch", "--until-end")
            command("status")
            command("export", "--out", "pumps.csv")
            print(*Path(folder, "pumps.csv").read_text().splitlines()[:3], "...", sep="\n")
            step("Stopping the daemon and the broker.")
            return daemon.stop()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UnavailableError as missing:
        sys.exit(f"error: {missing}")
