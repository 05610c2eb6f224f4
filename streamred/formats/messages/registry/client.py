"""Asks the configured registry, and nothing else, for the text of a schema.

`http.client` follows no redirect and knows no proxy, so no request can go to another host.
"""

import base64
import ssl
import time
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import quote, urlsplit

import msgspec

from streamred.model.errors import ConfigError, TransientError
from streamred.model.settings.inputs import RegistryConfig

MAX_SCHEMA_BYTES = 2 << 20  # with all that it refers to; the registry's own default is 1 MB each
MAX_REFERENCES = 100
TIMEOUT_SECONDS = 5.0

_ACCEPT = "application/vnd.schemaregistry.v1+json, application/json"
_NOT_FOUND_CODES = 40401, 40402, 40403  # of a subject, a version and a schema
_ADVICE: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Check the login in `schema_registry`.",
    HTTPStatus.FORBIDDEN: "Allow this login to read the schemas.",
    HTTPStatus.NOT_FOUND: "Check the path in `schema_registry.url`.",
}


class RegistryError(TransientError):
    """The registry cannot say for now what a message means. No record is lost by waiting."""


class UnknownSchemaError(Exception):
    """The registry says that it has no such schema."""


class UnusableSchemaError(Exception):
    """The registry has the schema, but it can never be read. The message says why."""


class Reference(msgspec.Struct, frozen=True):
    name: str  # a type of Avro, or a file of Protobuf
    subject: str
    version: int


class Registered(msgspec.Struct, frozen=True):
    schema: str
    kind: str | None = msgspec.field(default=None, name="schemaType")
    references: list[Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class Client:
    def __init__(self, config: RegistryConfig) -> None:
        self._url, self._headers = urlsplit(config.url), {"Accept": _ACCEPT}
        self.name = f"the schema registry at {config.url}"
        self._tls = _tls(config) if self._url.scheme == "https" else None
        if config.username is not None:
            login = base64.b64encode(f"{config.username}:{config.password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
        elif config.token:
            self._headers["Authorization"] = f"Bearer {config.token}"

    def schema(self, number: int, *, serialized: bool = False) -> Registered:
        """With `serialized`, a registry that can gives Protobuf as a descriptor in base64."""
        return self._get(f"/schemas/ids/{number}{'?format=serialized' * serialized}")

    def check(self) -> None:
        """Raises `RegistryError` unless it says whether it has a schema."""
        with suppress(UnknownSchemaError, UnusableSchemaError):
            self.schema(1)

    def references(self, root: Registered, *, serialized: bool = False) -> dict[str, str]:
        """By name, the text of each schema that `root` needs, after those that it needs itself."""
        texts, asked, size = dict[str, str](), set[str](), len(root.schema)

        def follow(schema: Registered) -> None:
            nonlocal size
            for reference in schema.references or ():
                if reference.name in asked:
                    continue
                asked.add(reference.name)
                if len(asked) > MAX_REFERENCES or size > MAX_SCHEMA_BYTES:
                    limits = f"{MAX_REFERENCES} schemas or {MAX_SCHEMA_BYTES:,} bytes"
                    raise UnusableSchemaError(f"it refers to over {limits}")
                if not reference.subject.strip("."):  # it would change the request's path
                    raise UnusableSchemaError("it refers to a subject without a name")
                path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
                part = self._get(f"{path}?deleted=true{'&format=serialized' * serialized}")
                size += len(part.schema)
                follow(part)
                texts[reference.name] = part.schema

        follow(root)
        return texts

    def _get(self, path: str) -> Registered:
        status, body = self._request(path)
        try:
            if status == HTTPStatus.OK and len(body) > MAX_SCHEMA_BYTES:
                raise UnusableSchemaError(f"it has over {MAX_SCHEMA_BYTES:,} bytes")
            if status == HTTPStatus.OK:
                return msgspec.json.decode(body, type=Registered)
            # Any web server says 404. Only the registry's own word may cost a record.
            is_absent = status == HTTPStatus.NOT_FOUND
            if (
                is_absent
                and msgspec.json.decode(body, type=_Refusal).error_code in _NOT_FOUND_CODES
            ):
                raise UnknownSchemaError
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            if status == HTTPStatus.OK:
                raise RegistryError(f"{self.name} answers with no schema. Check its URL.") from None
        # The body is not quoted, since a gateway may repeat the request's headers in it.
        advice = _ADVICE.get(status, "")
        if 300 <= status < 400:
            advice = "Redirects are not followed. Put the final address in `schema_registry.url`."
        raise RegistryError(f"{self.name} answers with status {status}. {advice}".rstrip())

    def _request(self, path: str) -> tuple[int, bytes]:
        host, deadline = self._url.netloc, time.monotonic() + TIMEOUT_SECONDS
        connection = (
            HTTPSConnection(host, timeout=TIMEOUT_SECONDS, context=self._tls)
            if self._tls
            else HTTPConnection(host, timeout=TIMEOUT_SECONDS)
        )
        try:
            connection.request("GET", self._url.path.rstrip("/") + path, headers=self._headers)
            with connection.getresponse() as response:
                body = bytearray()
                while len(body) <= MAX_SCHEMA_BYTES and (part := response.read1(1 << 16)):
                    body += part
                    if time.monotonic() > deadline:
                        raise TimeoutError("timed out")
                return response.status, bytes(body)
        except ssl.SSLCertVerificationError as error:
            advice = "Name its authority in `schema_registry.ssl_cafile`."
            cause = f"{self.name} is not trusted ({error.verify_message}). {advice}"
            raise RegistryError(cause) from None
        except (OSError, UnicodeError, HTTPException) as error:
            cause = (
                "its answer is not whole HTTP" if isinstance(error, HTTPException) else str(error)
            )
            raise RegistryError(f"{self.name} cannot be reached ({cause}).") from None
        finally:
            connection.close()


def _tls(config: RegistryConfig) -> ssl.SSLContext:
    setting = "ssl_cafile"
    try:
        context = ssl.create_default_context(cafile=config.ssl_cafile)
        if config.ssl_certfile:
            setting = "ssl_certfile"
            # Without a password, OpenSSL would ask for one on the terminal.
            password = config.ssl_password or ""
            context.load_cert_chain(config.ssl_certfile, config.ssl_keyfile, password)
    except OSError as error:
        remedy = "Give files in PEM, and `ssl_password` for an encrypted key."
        cause = f"it cannot be loaded ({error.strerror})"
        raise ConfigError(f"schema_registry.{setting}: {cause}. {remedy}") from None
    return context
