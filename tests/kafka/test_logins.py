"""Logins, against a real broker and a token server on loopback."""

import base64
import json
import os
import ssl
import threading
import time
from contextlib import suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote_plus

import pytest
import trustme
from kafka.net.sasl import get_sasl_mechanism
from kafka.net.transport import KafkaSSLTransport

from streamred.kafka import logins
from streamred.kafka.clients import client_settings
from streamred.kafka.cluster import Cluster
from streamred.kafka.errors import LoginError, UnreachableError
from streamred.kafka.streams import Sender
from streamred.model.errors import ConfigError
from testkit.broker import Broker
from testkit.command import streamred, write_config
from testkit.servers import LOOPBACK, free_port, wait_until
from tests.kafka.logs import read

SECRET = "s3cret: with+signs"
OAUTH = {
    "sasl.enabled.mechanisms": "OAUTHBEARER",
    "listener.name.secure.oauthbearer.sasl.jaas.config": (
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka" '
        'unsecuredValidatorAllowableClockSkewMs="60000";'  # a busy machine is late
    ),
    "connections.max.reauth.ms": 600_000,  # so a session ends with its token
}


class TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        is_right = (login, form["grant_type"]) == (
            f"me:{quote_plus(SECRET)}",
            ["client_credentials"],
        )
        claims = {"sub": "me", "exp": time.time() + server.life, "scope": form.get("scope", [])}
        parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims)]
        token = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
        grant = {"access_token": f"{token}.", "expires_in": str(server.life)}
        server.requests += 1
        self.send_response(server.status or (200 if is_right else 401))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(grant if is_right else {"error": login}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def tokens(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(LOOPBACK).configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "tokens.pem")
    with ThreadingHTTPServer((LOOPBACK, 0), TokenHandler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.life, server.status, server.requests = 600, None, 0
        server.section = {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_oauthbearer_token_endpoint_url": f"https://{LOOPBACK}:{server.server_port}/token",
            "sasl_oauthbearer_client_id": "me",
            "sasl_oauthbearer_client_secret": SECRET,
            "sasl_oauthbearer_scope": "kafka",
            "sasl_oauthbearer_extensions": "logicalCluster=lkc-1, pool=a=b",
            "sasl_oauthbearer_cafile": str(tmp_path / "tokens.pem"),
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def provider(section, **changes):
    changes = {f"sasl_oauthbearer_{key}": value for key, value in changes.items()}
    return logins.provider(client_settings(section | changes))


def test_oauth_works_on_a_real_broker_through_several_tokens(tokens):
    with Broker(secure=True, settings=OAUTH) as broker:
        section, name = broker.secure_client | tokens.section, broker.topic()
        with pytest.raises(LoginError, match="refused the login"):
            Cluster.connect(section | {"sasl_oauthbearer_scope": "other"})
        tokens.life, tokens.requests = 2, 0
        with Cluster.connect(section) as cluster, Sender(section, name) as sender:
            sender.deliver([(b"v", None)])

            def reads():
                with suppress(UnreachableError):  # the session ended before it was renewed
                    return read(cluster, name)

            wait_until(lambda: reads() and tokens.requests >= 3, "two refreshes")


def test_a_token_is_shared_and_outlives_a_failed_refresh(tokens, monkeypatch):
    source, started = provider(tokens.section), time.time()
    first = source.token()
    assert (provider(tokens.section).token(), tokens.requests) == (first, 1)
    assert source.extensions() == {"logicalCluster": "lkc-1", "pool": "a=b"}
    tokens.status = 503
    monkeypatch.setattr(time, "time", lambda: started + 500)
    assert (source.token(), source.token(), tokens.requests) == (first, first, 2)
    monkeypatch.setattr(time, "time", lambda: started + 590)
    with pytest.raises(UnreachableError, match="503"):
        source.token()
    tokens.status = None
    assert source.token() != first


def test_a_token_server_that_refuses_differs_from_one_that_is_down(tokens):
    with pytest.raises(LoginError, match="401") as caught:
        provider(tokens.section, client_secret="mistyped")
    assert "mistyped" not in str(caught.value)
    with pytest.raises(LoginError, match="certificate"):
        provider(tokens.section, cafile=None)
    with pytest.raises(UnreachableError):
        provider(tokens.section, token_endpoint_url=f"http://{LOOPBACK}:{free_port()}/")
    tokens.status = 302
    with pytest.raises(LoginError, match="302"):
        provider(tokens.section)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("token_endpoint_url", "http://login.invalid/token"),
        ("token_endpoint_url", "https://me:hunter2@login.invalid/token"),
        ("token_endpoint_url", "https://login.invalid:port/"),
        ("client_secret", None),
        ("extensions", "hunter2"),
    ],
)
def test_bad_oauth_settings_are_named(tokens, key, value):
    with pytest.raises(ConfigError, match=f"kafka.sasl_oauthbearer_{key}") as caught:
        client_settings(tokens.section | {f"sasl_oauthbearer_{key}": value})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(("mechanism", "extra"), [("AWS_MSK_IAM", "msk"), ("GSSAPI", "kerberos")])
def test_a_missing_library_is_refused_at_once(monkeypatch, mechanism, extra):
    monkeypatch.setattr(logins, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=rf"pip install '\.\[{extra}\]'"):
        client_settings({"security_protocol": "SASL_SSL", "sasl_mechanism": mechanism})


def test_msk_signs_with_given_keys_and_asks_the_machine_only_if_told(monkeypatch, tmp_path):
    credentials = pytest.importorskip("botocore.credentials")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    asked = []
    for source in credentials.InstanceMetadataProvider, credentials.ContainerProvider:
        monkeypatch.setattr(source, "load", lambda self: asked.append(self.METHOD))
    section = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}
    for may_ask, expected in (False, []), (True, ["container-role", "iam-role"]):
        with pytest.raises(LoginError, match="no credentials"):
            provider(section | {"sasl_aws_machine_credentials": may_ask})
        assert asked == expected

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "KEYID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    settings = {"host": "broker.invalid", "sasl_oauth_token_provider": provider(section), **section}
    signed = json.loads(get_sasl_mechanism("AWS_MSK_IAM")(**settings).auth_bytes())

    from botocore import auth, awsrequest

    moment = datetime.strptime(signed["x-amz-date"], "%Y%m%dT%H%M%S%z")
    monkeypatch.setattr(auth, "get_current_datetime", lambda: moment)
    action = {"Action": "kafka-cluster:Connect"}
    request = awsrequest.AWSRequest("GET", "https://broker.invalid/", params=action)
    keys = credentials.Credentials("KEYID", "secret")
    auth.SigV4QueryAuth(keys, "kafka-cluster", "eu-west-1", expires=900).add_auth(request)
    assert request.url.endswith(f"X-Amz-Signature={signed['x-amz-signature']}")


def test_a_refusal_is_seen_when_it_arrives_together_with_the_hang_up(broker, monkeypatch):
    receive = KafkaSSLTransport._sock_recv
    monkeypatch.setattr(KafkaSSLTransport, "_sock_recv", lambda t: time.sleep(0.3) or receive(t))
    with pytest.raises(LoginError, match="refused the login"):
        Cluster.connect(broker.secure_client | {"sasl_plain_password": "mistyped"})


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"sasl_plain_username": "nobody"}, "credentials"),
        ({"sasl_mechanism": "PLAIN"}, "sasl_mechanism"),
        ({"ssl_cafile": None}, "ssl_cafile"),
    ],
)
def test_other_wrong_logins(broker, change, advice):
    with pytest.raises(LoginError, match=advice):
        Cluster.connect(broker.secure_client | change)


@pytest.mark.slow
def test_a_client_certificate_that_is_missing_or_has_the_wrong_key(tmp_path):
    authority = trustme.CA()
    for name in "mine", "other":
        issued = authority.issue_cert(f"{name}.invalid")
        issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / name)
    settings = {"listener.name.secure.ssl.client.auth": "required", "ssl.truststore.type": "PEM"}
    settings["ssl.truststore.certificates"] = authority.cert_pem.bytes().decode().replace("\n", " ")
    with Broker(secure=True, settings=settings) as broker:
        mine = broker.secure_client | {"ssl_certfile": str(tmp_path / "mine")}
        Cluster.connect(mine).close()
        for section in broker.secure_client, mine | {"ssl_keyfile": str(tmp_path / "other")}:
            with pytest.raises(LoginError, match="ssl_certfile"):
                Cluster.connect(section)


def test_a_login_where_none_is_expected(broker):
    plain = {"bootstrap_servers": broker.address, "security_protocol": "SASL_PLAINTEXT"}
    with pytest.raises(LoginError, match="security_protocol"):
        Cluster.connect(broker.secure_client | plain | {"ssl_cafile": None})


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "status", "watch", "send", "reset"])
def test_every_command_names_a_wrong_login(broker, tmp_path, command):
    kafka = broker.secure_client | {"sasl_plain_password": "mistyped"}
    table = {"input": {"topic": "unread"}, "attributes": ["x"], "output": {"topic": "unused"}}
    config = write_config(tmp_path, kafka=kafka, tables={"t": table})
    (tmp_path / "rows.csv").write_text("x,decision\n1,ok\n")
    more = {
        "send": [tmp_path / "rows.csv"],
        "reset": ["--table", "t", "--from", "earliest", "--yes"],
    }
    arguments = [config] if command == "run" else ["--config", config, *more.get(command, [])]
    shown = streamred(command, *arguments, code=78).stderr
    assert "refused the login" in " ".join(shown.split())
    assert "mistyped" not in shown
    assert "Traceback" not in shown
