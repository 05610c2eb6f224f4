"""A stand-in for the Docker engine's HTTP API, so that the real clients can be driven without one.

Its one container runs its command on this machine. The image's two scripts under /opt/kafka/bin
are played by Kafka's jars, /tmp is a folder, and each published port is listened on directly.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from testkit.runners import jars
from testkit.servers import LOOPBACK

SCRIPTS = {"kafka-storage.sh": "kafka.tools.StorageTool", "kafka-server-start.sh": "kafka.Kafka"}
SIGNALS = {
    "kill": signal.SIGKILL,
    "stop": signal.SIGTERM,
    "pause": signal.SIGSTOP,
    "unpause": signal.SIGCONT,
}


class Engine:
    def __init__(self, folder):
        self.folder, self.images, self.created, self.removed = folder, [], [], False
        self._process = None

    def answer(self, method, path, query, body):
        """A status and a body."""
        match method, path.split("/"):
            case "GET", ["version"]:
                return 200, {"ApiVersion": "1.47"}
            case "POST", ["images", "create"]:
                self.images.append(f"{query['fromImage'][0]}:{query['tag'][0]}")
                return 200, {"status": "pulled"}
            case "GET", ["images", *name, "json"] if "/".join(name) in self.images:
                return 200, {"Id": "image"}
            case "GET", ["images", *_]:
                return 404, {"message": "No such image"}
            case "POST", ["containers", "create"]:
                self.created.append(json.loads(body))
                return 201, {"Id": "one"}
            case "GET", ["containers", "one", "json"]:
                state = {"Status": "running" if self.running else "exited"}
                return 200, {"Id": "one", "State": state, "Config": {"Tty": True}}
            case "GET", ["containers", "one", "logs"]:
                return 200, (self.folder / "log").read_text()
            case "POST", ["containers", "one", "start"]:
                return (304, None) if self.running else (204, self._run(self.created[-1]))
            case "POST", ["containers", "one", "wait"]:
                return 200, {"StatusCode": self._process.wait()}
            case "POST", ["containers", "one", verb] if verb in SIGNALS and self.running:
                os.killpg(self._process.pid, SIGNALS[verb])
                if verb == "stop":
                    self._process.wait()
                return 204, None
            case "DELETE", ["containers", "one"] if query["force"] == ["True"] or not self.running:
                self.removed = True
                return 204, self.close()
        return 409, {"message": f"cannot {method} {path}"}

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    def close(self):
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _run(self, container):
        java = shlex.join(jars.java_command(container["Image"].removeprefix("apache/kafka:")))
        for name, main_class in SCRIPTS.items():
            (self.folder / name).write_text(f'#!/bin/sh\nexec {java} {main_class} "$@"\n')
            (self.folder / name).chmod(0o755)

        def here(text):
            for port in container["HostConfig"]["PortBindings"]:
                number = port.removesuffix("/tcp")
                text = text.replace(f"0.0.0.0:{number}", f"{LOOPBACK}:{number}")
            assert "0.0.0.0" not in text, "a listener whose port is not published"
            return re.sub("/opt/kafka/bin/|/tmp/", f"{self.folder}/", text)

        variables = dict(here(variable).split("=", 1) for variable in container["Env"])
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [*map(here, container["Cmd"])],
                env=os.environ | variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )


@contextmanager
def docker_engine(folder):
    """The engine, and its address for DOCKER_HOST."""
    engine = Engine(folder)

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            url = urlsplit(self.path)
            path = re.sub(r"^/(v[\d.]+/)?", "", unquote(url.path))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, answer = engine.answer(self.command, path, parse_qs(url.query), body)
            self.send_response(status)
            self.end_headers()
            if answer is not None:
                self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST = do_DELETE = reply  # noqa: N815

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield engine, f"tcp://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
            engine.close()
