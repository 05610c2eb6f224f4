"""Who may see objects' values."""

from hashlib import sha256
from hmac import compare_digest
from ipaddress import ip_address
from typing import Literal
from urllib.parse import urlsplit

from starlette.requests import Request

Access = Literal["granted", "not_local", "needs_token", "wrong_token"]

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip")


class Guard:
    def __init__(self, address: str, token: str | None) -> None:
        """`address` is the one that the server listens on."""
        self._is_loopback = ip_address(address).is_loopback
        self.has_token = bool(token)
        self._digest = _digest(token.encode()) if token else None

    def access(self, request: Request) -> Access:
        """A token holds on loopback too, since a proxy there need not reveal itself."""
        if self._digest is None:
            return "granted" if self._is_loopback and _is_direct(request) else "not_local"
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return "needs_token"
        is_right = compare_digest(_digest(offered.encode("latin-1")), self._digest)
        return "granted" if is_right else "wrong_token"


def _digest(token: bytes) -> bytes:
    """Digests are compared, so that the time does not tell even the token's length."""
    return sha256(token).digest()


def _is_direct(request: Request) -> bool:
    """Whether a browser asked for this machine itself, and not for a name that leads here."""
    if request.scope["http_version"] == "1.0":  # no browser speaks it, but nginx does to us
        return False
    if any(name.startswith(_PROXY_HEADERS) for name in request.headers):
        return False
    try:
        host = urlsplit(f"//{request.headers.get('host', '')}")
        name = "" if host.username is not None else host.hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
