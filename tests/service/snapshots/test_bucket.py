"""What reaches an S3 store, seen by small servers on loopback that record each request."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from streamred.engine.state import State
from streamred.model.errors import ConfigError
from streamred.service.snapshots.store import SnapshotStore

STATE = State({}, dict)
KEYS = {"access_key_id": "stated-key", "secret_access_key": "stated-secret"}


class Handler(BaseHTTPRequestHandler):
    """A store without bulk deletes, which are POST requests."""

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        key, body = self.path.removeprefix("/bucket/"), ""
        if self.command == "PUT":
            self.server.keys.add(key)
        elif self.command == "DELETE":
            self.server.keys.discard(key)
        else:
            entry = "<Key>{}</Key><Size>1</Size><LastModified>2020-01-01T00:00:00Z</LastModified>"
            entries = "".join(f"<Contents>{entry.format(k)}</Contents>" for k in self.server.keys)
            body = f"<ListBucketResult>{entries}</ListBucketResult>"
        self.send_response(400 if self.command == "POST" else 200)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_PUT = do_POST = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


def running():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.keys = [], set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def stated():
    yield from running()


@pytest.fixture(autouse=True)
def other(monkeypatch):
    """The store and the keys that the environment names."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for server in running():
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "other-key")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "other-secret")
        yield server


def save(options, server):
    """The request that stored the snapshot."""
    assert SnapshotStore("s3://bucket/p", options).table("t", "j").save(1, {}, STATE).result()
    [put] = [request for request in server.requests if request.command == "PUT"]
    return put


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("AWS_ENDPOINT_URL_S3", None),
        ("AWS_ENDPOINT", None),
        ("AWS_BUCKET", "other"),
        ("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "true"),
        ("AWS_S3_EXPRESS", "true"),
        ("AWS_REGION", "other"),
        ("AWS_DEFAULT_REGION", "other"),
        ("AWS_SESSION_TOKEN", "other"),
        ("AWS_TOKEN", "other"),
        ("AWS_SKIP_SIGNATURE", "true"),
        ("AWS_SERVER_SIDE_ENCRYPTION", "aws:kms"),
        ("AWS_SSE_KMS_KEY_ID", "other"),
    ],
)
def test_no_variable_overrides_the_configuration(stated, other, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value or other.url)
    before = dict(os.environ)
    options = {"endpoint": stated.url, "region": "mars", "server_side_encryption": "AES256"}
    put = save(KEYS | options, stated)
    assert put.path.startswith("/bucket/p/t-") and not other.requests
    assert "Credential=stated-key/" in put.headers.get("Authorization", "")
    assert "/mars/s3/" in put.headers["Authorization"] and "other" not in str(put.headers)
    assert put.headers["x-amz-server-side-encryption"] == "AES256"
    assert os.environ == before


@pytest.mark.parametrize("options", [{}, {"access_key_id": "other-key"}])
def test_the_environment_gives_what_is_not_stated(other, monkeypatch, options):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", other.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "https://127.0.0.1:1")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "its-token")
    put = save(options, other)
    assert "Credential=other-key/" in put.headers["Authorization"]
    assert put.headers["x-amz-security-token"] == "its-token"


def test_a_stated_kms_key_is_used(stated, monkeypatch):
    monkeypatch.setenv("AWS_SERVER_SIDE_ENCRYPTION", "AES256")
    put = save(KEYS | {"endpoint": stated.url, "sse_kms_key_id": "mine"}, stated)
    assert put.headers["x-amz-server-side-encryption"] == "aws:kms"
    assert put.headers["x-amz-server-side-encryption-aws-kms-key-id"] == "mine"


def test_the_machine_s_role_is_not_displaced_by_keys_in_the_environment(stated, monkeypatch):
    """No client is made, so nothing can ask a metadata address."""
    seen = {}
    client = SimpleNamespace(from_url=lambda *_, **__: seen.update(os.environ))
    monkeypatch.setattr("obstore.store.S3Store", client)
    SnapshotStore("s3://bucket", {"endpoint": stated.url, "machine_credentials": "true"})
    assert [name for name in seen if name.startswith("AWS_")] == ["AWS_ENDPOINT_URL"]


def test_a_store_without_bulk_deletes_is_pruned(stated):
    snapshots = SnapshotStore("s3://bucket", KEYS | {"endpoint": stated.url}).table("t", "j")
    assert all(snapshots.save(sequence, {}, STATE).result() for sequence in (1, 2, 3))
    assert len(stated.keys) == 2
    snapshots.clear()
    assert not stated.keys


def test_the_location_is_the_url_alone(stated):
    store = SnapshotStore("s3://bucket/p/", KEYS | {"endpoint": stated.url})
    assert store.location == "s3://bucket/p"


@pytest.mark.parametrize(
    ("path", "options", "remedy"),
    [
        ("s3://bucket", {"endpoint": "http://127.0.0.1:1"}, "machine_credentials: true"),
        ("s3://bucket", {"endpiont": "http://127.0.0.1:1"}, "Did you mean 'endpoint'"),
        ("s3://bucket", {"endpoint": "127.0.0.1:1"}, "give a URL"),
        ("s3://key:secret@bucket", {}, "s3://bucket/prefix"),
        ("ftp://127.0.0.1/state", {}, "s3://bucket/prefix"),
        ("state", {"region": "eu-west-1"}, "a folder takes none"),
    ],
)
def test_bad_settings_are_refused_before_any_client_exists(path, options, remedy, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    monkeypatch.setattr("obstore.store.S3Store", None)
    with pytest.raises(ConfigError, match=remedy):
        SnapshotStore(path, options)


def test_a_check_writes_only_once_it_may_delete_and_leaves_nothing(stated):
    SnapshotStore("s3://bucket/p", KEYS | {"endpoint": stated.url}).check()
    assert [request.command for request in stated.requests] == ["GET", "DELETE", "PUT", "DELETE"]
    assert not stated.keys
