"""The sample through a real broker: `make kafka-demo`. Everything is removed at the end."""

import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from streamred.sample import WEATHER
from testkit.broker import Broker
from testkit.command import STREAMRED, Daemon, write_config
from testkit.servers import UnavailableError

EXAMPLE = Path(__file__).parents[1] / "deploy" / "compose" / "config.yaml"


def step(text):
    print(f"\n== {text}", flush=True)


def main():
    step("Starting a Kafka broker. The first time, it is downloaded.")
    with Broker() as broker, tempfile.TemporaryDirectory() as folder:
        tables = yaml.safe_load(EXAMPLE.read_text())["tables"]
        kafka = {"bootstrap_servers": broker.address}
        config = write_config(Path(folder), kafka=kafka, tables=tables)
        topic = tables["weather"]["input"]["topic"]
        with broker.admin() as admin:
            admin.create_topics([topic], wait_for_metadata=True)

        def command(*arguments):
            step(" ".join(["streamred", *arguments]))
            subprocess.run([*STREAMRED, *arguments, "--config", config], check=True)

        step("streamred run, in the background. The first time, it compiles its kernels.")
        with Daemon(config) as daemon:
            daemon.wait_for("weather", 0)
            command("send", str(WEATHER))
            daemon.wait_for("weather", len(WEATHER.read_text().splitlines()) - 1)
            command("watch", "--until-end")
            command("status")
            step("Stopping the daemon and the broker.")
            return daemon.stop()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UnavailableError as missing:
        sys.exit(f"error: {missing}")
