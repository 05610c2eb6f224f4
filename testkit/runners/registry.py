"""Schema registries on loopback, and Kafka Connect's own converter.

`Apicurio` is a real server. `StandIn` follows Confluent's REST reference as far as producers and
streamred use it, starts at once, and can be made to fail.
"""

import json
import shutil
import subprocess
import tarfile
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from testkit.runners.jars import JAVA
from testkit.servers import LOOPBACK, UnavailableError, cached, free_port, spawn, wait_until

APICURIO = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"
_RUNNERS = Path(__file__).parent


def record(name, /, **fields):
    """An Avro record with fields of these types."""
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


class StandIn(ThreadingHTTPServer):
    """`status`, if set, answers every request. `login` is the Authorization that it demands."""

    daemon_threads = True

    def __init__(self, tls=None, login=None):
        super().__init__((LOOPBACK, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://{LOOPBACK}:{self.server_port}"
        self.login, self.status, self.headers = login, None, {}
        self.schemas, self.subjects = {}, {}  # by id; and the ids of each subject's versions
        self.requests = []  # the path of each

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, schema):
        """The id of a schema, which is given as the REST reference has it."""
        schema = {k: v for k, v in schema.items() if v and (k, v) != ("schemaType", "AVRO")}
        known = (number for number, other in self.schemas.items() if other == schema)
        number = next(known, max(self.schemas, default=0) + 1)
        self.schemas[number] = schema
        if number not in self.subjects.setdefault(subject, []):
            self.subjects[subject].append(number)
        return number

    def answer(self, parts, posted):
        match parts, posted:
            case ["schemas", "ids", number], None if int(number) in self.schemas:
                return 200, self.schemas[int(number)]
            case ["schemas", "ids", _], None:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["subjects", subject, "versions"], dict():
                return 200, {"id": self.register(subject, posted)}
            case ["subjects", subject, *_], _ if subject not in self.subjects:
                return 404, {"error_code": 40401, "message": "Subject not found"}
            case ["subjects", subject], dict():
                return 200, self._version(subject, self.register(subject, posted))
            case ["subjects", subject, "versions", version], None:
                if 1 <= int(version) <= len(self.subjects[subject]):
                    return 200, self._version(subject, self.subjects[subject][int(version) - 1])
                return 404, {"error_code": 40402, "message": "Version not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _version(self, subject, number):
        version = self.subjects[subject].index(number) + 1
        return {"subject": subject, "id": number, "version": version, **self.schemas[number]}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, size = self.server, int(self.headers.get("Content-Length", 0))
        server.requests.append(self.path)
        posted = json.loads(self.rfile.read(size)) if size else None
        refused = server.login and self.headers["Authorization"] != server.login
        if status := server.status or (refused and 401):
            body = {"error_code": status, "message": str(self.headers)}  # as some gateways do
        else:
            parts = [*map(unquote, urlsplit(self.path).path.strip("/").split("/"))]
            status, body = server.answer(parts, posted)
        content = json.dumps(body).encode()
        self.send_response(status)
        own = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        for name, value in (own | {"Content-Length": len(content)} | server.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


class Apicurio:
    """Apicurio Registry, in memory, by its interface that imitates Confluent's."""

    def __enter__(self):
        [jar] = cached("apicurio-2.3.1", _fetch_apicurio).glob("*-runner.jar")
        port, self._folder = free_port(), tempfile.TemporaryDirectory()
        self.url, log = f"http://{LOOPBACK}:{port}/apis/ccompat/v6", Path(self._folder.name, "log")
        options = f"-Dquarkus.http.host={LOOPBACK}", f"-Dquarkus.http.port={port}"
        self._process = spawn([*JAVA, *options, "-jar", jar], log, cwd=self._folder.name)
        try:
            wait_until(lambda: "Listening on" in log.read_text(), "Apicurio", 180)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()


def _maven(*arguments, cwd):
    if not (shutil.which("mvn") and shutil.which("java")):
        raise UnavailableError("this needs Java and Maven")
    subprocess.run(["mvn", "--batch-mode", "--quiet", *arguments], cwd=cwd, check=True)


def _fetch_apicurio(folder):
    _maven("dependency:copy", f"-Dartifact={APICURIO}", "-DoutputDirectory=.", cwd=folder.parent)
    [archive] = folder.parent.glob("*.tar.gz")
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")


def connect_messages():
    """The keys and values that JsonConverter makes of the rows in runners/ConnectRows.java."""

    def fetch(folder):
        goal = "dependency:copy-dependencies", f"-DoutputDirectory={folder}"
        _maven(
            "--file",
            _RUNNERS / "connect.xml",
            *goal,
            f"-Dscratch={folder.parent}",
            cwd=folder.parent,
        )

    command = [
        "java",
        "-cp",
        cached("connect-json-4.3.1", fetch) / "*",
        _RUNNERS / "ConnectRows.java",
    ]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return [tuple(part or None for part in line.split(b"\t")) for line in lines]
