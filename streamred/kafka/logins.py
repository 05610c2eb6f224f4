"""SASL logins that need more than a password: OAuth client credentials, MSK's IAM and Kerberos."""

import base64
import http.client
import logging
import ssl
import threading
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode, urlsplit

import msgspec
from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.msk import AwsMskIamClient, SaslMechanismAwsMskIam
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamred.kafka.errors import KafkaError, LoginError, UnreachableError
from streamred.model.errors import ConfigError

# Our own settings in the `kafka` section, and their defaults. The names are librdkafka's.
SETTINGS: dict[str, Any] = {
    "sasl_oauthbearer_token_endpoint_url": None,
    "sasl_oauthbearer_client_id": None,
    "sasl_oauthbearer_client_secret": None,
    "sasl_oauthbearer_scope": None,
    "sasl_oauthbearer_extensions": None,  # name=value,name=value
    "sasl_oauthbearer_cafile": None,
    "sasl_aws_machine_credentials": False,
}
_OAUTH = "sasl_oauthbearer_"
_REQUIRED = {
    "PLAIN": ["sasl_plain_username", "sasl_plain_password"],
    "SCRAM-SHA-256": ["sasl_plain_username", "sasl_plain_password"],
    "SCRAM-SHA-512": ["sasl_plain_username", "sasl_plain_password"],
    "OAUTHBEARER": [f"{_OAUTH}token_endpoint_url", f"{_OAUTH}client_id", f"{_OAUTH}client_secret"],
    "AWS_MSK_IAM": [],
    "GSSAPI": [],
}
MECHANISMS = tuple(_REQUIRED)
_EXTRAS = {"AWS_MSK_IAM": ("botocore", "msk"), "GSSAPI": ("gssapi", "kerberos")}  # module, extra

_TOKEN_TIMEOUT_SECONDS = 5  # a refresh holds up the client's I/O thread, and so its heartbeats
_REFRESH_AFTER = 0.75  # of a token's life; the client logs in again from 85% of its session
_USABLE_FOR = 0.95  # or it could expire on its way, and an outage would look like a wrong login
_ASSUMED_LIFE_SECONDS = 60.0  # where the server states none
_RETRIABLE_STATUSES = 408, 429  # and every 5xx
_MOST_ANSWER_BYTES = 1 << 20

log = logging.getLogger(__name__)


def check(settings: Mapping[str, Any]) -> None:
    """Faults that the client would report only as a broker that does not answer."""
    protocol, mechanism = settings["security_protocol"], settings["sasl_mechanism"]
    if protocol.startswith("SASL") != bool(mechanism):
        raise ConfigError("kafka.sasl_mechanism: it goes with a security_protocol of SASL_*.")
    for key in _REQUIRED.get(mechanism, ()):
        if not settings[key]:
            raise ConfigError(f"kafka.{key}: missing, and {mechanism} needs it.")
    for key in SETTINGS:
        owner = "OAUTHBEARER" if key.startswith(_OAUTH) else "AWS_MSK_IAM"
        if settings[key] and mechanism != owner:
            raise ConfigError(f"kafka.{key}: it needs a sasl_mechanism of {owner}.")
    if mechanism == "AWS_MSK_IAM" and protocol != "SASL_SSL":
        raise ConfigError("kafka.security_protocol: AWS_MSK_IAM needs SASL_SSL.")
    if mechanism in _EXTRAS and not find_spec(_EXTRAS[mechanism][0]):
        raise ConfigError(
            f"kafka.sasl_mechanism: {mechanism} needs a library that is not installed. "
            f"In a clone of streamred, run: pip install '.[{_EXTRAS[mechanism][1]}]'"
        )
    if mechanism == "OAUTHBEARER":
        _OAuthClient.of(settings)


def provider(settings: Mapping[str, Any]) -> object:
    """What the client takes as `sasl_oauth_token_provider`. It has its first credentials."""
    if settings["sasl_mechanism"] == "AWS_MSK_IAM":
        return _AwsSigner(may_ask_machine=settings["sasl_aws_machine_credentials"])
    if settings["sasl_mechanism"] == "OAUTHBEARER":
        tokens = _shared_tokens(_OAuthClient.of(settings))
        tokens.token()
        return tokens
    return None


@dataclass(frozen=True)
class _OAuthClient:
    url: str
    id: str
    secret: str = field(repr=False)
    scope: str | None
    extensions: tuple[tuple[str, str], ...]
    cafile: str | None

    @staticmethod
    def of(settings: Mapping[str, Any]) -> "_OAuthClient":
        names = "token_endpoint_url", "client_id", "client_secret", "scope", "extensions", "cafile"
        url, name, secret, scope, listed, cafile = (settings[_OAUTH + key] for key in names)
        if not _is_private(url):
            raise ConfigError(
                f"kafka.{_OAUTH}token_endpoint_url: give an https:// URL with no login in it. "
                "Plain http:// would expose the secret, so it is only for localhost."
            )
        pairs = [pair.strip().partition("=") for pair in listed.split(",")] if listed else []
        if not all(key.isalpha() and key != "auth" and value for key, _, value in pairs):
            raise ConfigError(f"kafka.{_OAUTH}extensions: give them as name=value,name=value.")
        return _OAuthClient(url, name, secret, scope, tuple(pair[::2] for pair in pairs), cafile)


def _is_private(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_sound = bool(parts.hostname) and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return False
    is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return is_sound and (parts.scheme == "https" or (parts.scheme == "http" and is_local))


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = _ASSUMED_LIFE_SECONDS


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the secret to another address."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """The client credentials grant of RFC 6749, section 4.4."""

    def __init__(self, client: _OAuthClient) -> None:
        self._client, self._lock = client, threading.Lock()
        self._token, self._refresh_at, self._expires_at = "", 0.0, 0.0

    def extensions(self) -> dict[str, str]:
        return dict(self._client.extensions)

    def token(self) -> str:
        with self._lock:
            if (now := time.time()) < self._refresh_at:
                return self._token
            try:
                grant = self._request()
            except KafkaError as error:
                if time.time() >= self._expires_at:
                    raise
                log.warning("the OAuth token was not refreshed", extra={"reason": str(error)})
                self._refresh_at = (now + self._expires_at) / 2
            else:
                self._token = grant.access_token
                self._expires_at = now + _USABLE_FOR * grant.expires_in
                self._refresh_at = now + _REFRESH_AFTER * grant.expires_in
            return self._token

    def _request(self) -> _Grant:
        client, place = self._client, f"kafka.{_OAUTH}token_endpoint_url"
        form = {"grant_type": "client_credentials", "scope": client.scope}
        login = base64.b64encode(f"{quote_plus(client.id)}:{quote_plus(client.secret)}".encode())
        headers = {"Authorization": f"Basic {login.decode()}", "Accept": "application/json"}
        body = urlencode({name: value for name, value in form.items() if value}).encode()
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=client.cafile))
        request = urllib.request.Request(client.url, body, headers)
        try:
            opener = urllib.request.build_opener(tls, _NoRedirects)
            with opener.open(request, timeout=_TOKEN_TIMEOUT_SECONDS) as answer:
                grant = answer.read(_MOST_ANSWER_BYTES)
            return msgspec.json.decode(grant, type=_Grant, strict=False)
        except HTTPError as error:  # its body is not shown, since it may repeat the secret
            error.close()
            if error.code >= 500 or error.code in _RETRIABLE_STATUSES:
                raise UnreachableError(f"{place}: the server answers HTTP {error.code}.") from None
            raise LoginError(
                f"{place}: the server refused the login with HTTP {error.code}. Check the URL, "
                "the client id, the secret and the scope."
            ) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise LoginError(
                    f"{place}: the server's certificate is not trusted ({cause.verify_message}). "
                    f"Name its authority in kafka.{_OAUTH}cafile."
                ) from None
            raise UnreachableError(f"{place}: no answer ({type(cause).__name__}).") from None
        except ValueError:
            raise LoginError(f"{place}: the answer holds no access_token. Check the URL.") from None


_shared_tokens = cache(_Tokens)  # one token serves all of a process's clients


class _AwsSigner:
    def __init__(self, *, may_ask_machine: bool) -> None:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session

        try:
            session = Session()
            if not may_ask_machine:
                # A profile's role can take its source credentials from the metadata address too.
                for source in "iam-role", "container-role", "assume-role":
                    session.get_component("credential_provider").remove(source)
            self._credentials = session.get_credentials()
            self._region = session.get_config_variable("region")
        except BotoCoreError as error:
            raise LoginError(f"kafka: AWS_MSK_IAM cannot log in: {error}") from None
        if not self._credentials:
            raise LoginError(
                "kafka: AWS_MSK_IAM finds no credentials. Set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or `sasl_aws_machine_credentials: true` to use a role."
            )
        if not self._region:
            raise LoginError("kafka: AWS_MSK_IAM needs the region. Set AWS_DEFAULT_REGION.")

    def sign(self, host: str) -> bytes:
        keys = self._credentials.get_frozen_credentials()
        signer = AwsMskIamClient(host, keys.access_key, keys.secret_key, self._region, keys.token)
        return bytes(signer.first_message())


class _AwsMechanism(SaslMechanismAwsMskIam):  # type: ignore[misc]
    """The client's own would ask the machine's metadata address whenever it finds no keys."""

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        # Only this setting can carry an object to a mechanism.
        self._signer: _AwsSigner = config["sasl_oauth_token_provider"]

    def auth_bytes(self) -> bytes:
        return self._signer.sign(self.host)


register_sasl_mechanism("AWS_MSK_IAM", _AwsMechanism, overwrite=True)
