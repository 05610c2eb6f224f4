"""Where messages come from, and the registry that holds their schemas."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from streamred.model.errors import ConfigError


def check_kafka_name(setting: str, name: str | None) -> None:
    # Kafka allows 249 characters; the rest is left for the names derived from this one.
    if name is not None and not re.fullmatch(r"(?!\.\.?$)[A-Za-z0-9._-]{1,200}", name):
        raise ConfigError(f"{setting}: use 1 to 200 ASCII letters, digits, '.', '_' and '-'.")


@dataclass(frozen=True)
class Input:
    topic: str | None = None
    file: str | None = None  # absolute once loaded, or STANDARD_INPUT

    def __post_init__(self) -> None:
        if (self.topic is None) == (self.file is None):
            raise ConfigError("topic: give either `topic` or `file`.")
        check_kafka_name("topic", self.topic)


@dataclass(frozen=True)
class RegistryConfig:
    """A Schema Registry. An error never quotes a value, since a URL may hold a password."""

    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)  # a bearer token
    ssl_cafile: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_password: str | None = field(default=None, repr=False)  # of the key

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise ConfigError("url: it holds a login. Move that to `username` and `password`.")
        if not _is_address(self.url):
            raise ConfigError("url: give one address, such as https://registry.example.com:8081.")
        if (self.username is None) != (self.password is None):
            raise ConfigError("password: give both `username` and `password`, or neither.")
        if self.token and (self.username or not re.fullmatch(r"[!-~]+", self.token)):
            raise ConfigError("token: give one word of ASCII, and no `username` beside it.")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ConfigError("ssl_keyfile: a key needs its certificate. Set `ssl_certfile` too.")
        if (self.ssl_cafile or self.ssl_certfile) and urlsplit(self.url).scheme != "https":
            raise ConfigError("url: the `ssl_` settings need an address that starts with https.")


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(is_whole) and not re.search(r"[^!-~]|[?#,]", url)
