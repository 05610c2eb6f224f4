"""A real S3-compatible server: SeaweedFS."""

import json
import tempfile
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from testkit.programs import program
from testkit.servers import LOOPBACK, free_port, listening, spawn, unique, wait_until

BUCKET, ACCESS_KEY, SECRET_KEY = "snapshots", "streamred", "staple-tango-lantern"


class Store:
    """Use it in a `with` block."""

    def __init__(self):
        parts = "master", "volume", "filer", "s3"
        self._ports = {f"{p}.port{kind}": free_port() for p in parts for kind in ("", ".grpc")}
        # `snapshots.options` in a configuration. With these, no client looks for anything else.
        self.options = {
            "endpoint": f"http://{LOOPBACK}:{self._ports['s3.port']}",
            "access_key_id": ACCESS_KEY,
            "secret_access_key": SECRET_KEY,
        }

    def __enter__(self):
        self._weed = program("weed", "seaweedfs")
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="s3-")))
            keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
            user = {"name": "streamred", "credentials": [keys], "actions": ["Admin"]}
            (self._folder / "s3.json").write_text(json.dumps({"identities": [user]}))
            stack.callback(self.kill)
            self.start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def url(self):
        """A `snapshots.path` that no other test uses."""
        return f"s3://{BUCKET}/{unique('state')}"

    def client(self, url):
        return S3Store.from_url(
            url,
            config=self.options,
            client_options={"allow_http": True, "timeout": timedelta(seconds=10)},
            retry_config={"max_retries": 0},
        )

    def start(self):
        """Start it, or start it again after `kill`, with the same ports and data."""
        flags = self._ports | {
            "dir": self._folder,
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": self._folder / "filer.sock",
            "s3": "true",
            "s3.config": self._folder / "s3.json",
            "s3.localSocket": self._folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [self._weed, "server", *(f"-{flag}={value}" for flag, value in flags.items())]
        self._process = spawn(command, self._folder / "weed.log", cwd=self._folder)
        wait_until(self._stores, "the object store to start", seconds=120)

    def kill(self):
        """kill -9."""
        self._process.kill()
        self._process.wait()
        for port in self._ports.values():  # no flag moves these sockets
            for socket in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                socket.unlink()

    def _stores(self):
        if self._process.poll() is not None:
            log = (self._folder / "weed.log").read_text()
            raise RuntimeError(f"SeaweedFS stopped:\n{log[-4000:]}")
        if listening(self._ports["s3.port"]):
            # The first upload makes the bucket. A second one blocks for about 15 s after the start.
            with suppress(BaseError, OSError):
                client = self.client(f"s3://{BUCKET}")
                return all(client.put(name, b"x" * 10_000) for name in ("first", "second"))
        return False
