"""kafka-python's clients, made from the `kafka` section with the defaults that are safe."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka import errors as kafka_errors

from streamred.config.loader import scalar
from streamred.kafka import logins
from streamred.kafka.errors import KafkaError, LoginError, UnreachableError
from streamred.kafka.internals import Connections, Network, SharedConnections
from streamred.model.errors import ConfigError, suggestion

# The guarantees rest on these, so the configuration cannot change them.
_FIXED = {
    "acks": -1,
    "allow_auto_create_topics": False,
    "auto_offset_reset": "none",
    "enable_auto_commit": False,
    "enable_idempotence": True,
    "group_id": None,
    "group_instance_id": None,
    "isolation_level": "read_committed",
    "transactional_id": None,
}
_DEFAULTS = {
    "bootstrap_timeout_ms": 10_000,
    "client_id": "streamred",
    "max_partition_fetch_bytes": 4 << 20,
    "metrics_enabled": False,
    "reconnect_backoff_max_ms": 1_000,
    "request_timeout_ms": 15_000,
    "session_timeout_ms": 20_000,
}
_NOT_HONOURED = {"ssl_ciphers", "ssl_crlfile"}  # the client ignores one and fails on the other
_CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": logins.MECHANISMS,
    "compression_type": ("gzip", "snappy", "lz4", "zstd"),
}
_LIBRARY = {
    **KafkaAdminClient.DEFAULT_CONFIG,
    **KafkaProducer.DEFAULT_CONFIG,
    **KafkaConsumer.DEFAULT_CONFIG,
    **logins.SETTINGS,
}


def client_settings(section: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting, checked and typed: the section's over ours over the library's."""
    given = {key: _typed(key, value) for key, value in section.items() if value is not None}
    settings: dict[str, Any] = _LIBRARY | _DEFAULTS | given | _FIXED
    if "heartbeat_interval_ms" not in given:
        # Members learn of a rebalance from heartbeats, so this is part of every takeover.
        settings["heartbeat_interval_ms"] = min(1_000, settings["session_timeout_ms"] // 3)
    logins.check(settings)
    _check_certificates(settings)
    return settings


def connect(kind: type[Any], settings: Mapping[str, Any]) -> Any:
    """A connected client of this kind, or an error that says what to check."""
    networks: list[Network] = []

    def network(**configs: Any) -> Network:
        is_shared = kind is KafkaAdminClient
        networks.append(Network(SharedConnections if is_shared else Connections, **configs))
        return networks[-1]

    taken = {key: settings[key] for key in kind.DEFAULT_CONFIG if key in settings}
    taken |= {"kafka_client": network, "sasl_oauth_token_provider": logins.provider(settings)}
    try:
        return kind(**taken)
    except (kafka_errors.KafkaError, KafkaError, ValueError) as error:
        for abandoned in networks:  # a failed constructor leaves its thread running
            abandoned.close()
        if isinstance(error, KafkaError):
            raise
        if not isinstance(error, kafka_errors.RetriableError):
            raise ConfigError(f"kafka: {error}") from None
        raise networks[-1].connections.login_failure or UnreachableError(
            f"no broker answers at {settings['bootstrap_servers']}. Check that it runs, and that "
            "it expects this kafka.security_protocol."
        ) from None


def _typed(key: str, value: Any) -> Any:
    place = f"kafka.{key}"
    if key not in _LIBRARY:
        raise ConfigError(f"{place}: unknown setting. {suggestion(key, _LIBRARY)}")
    default = _LIBRARY[key]
    takes_objects = key.endswith(("serializer", "_context", "_provider", "api_version"))
    is_plain = default is None or isinstance(default, str | int | float)
    if key in _FIXED or key in _NOT_HONOURED or takes_objects or not is_plain:
        raise ConfigError(f"{place}: this cannot be set here. Remove it.")
    if key == "bootstrap_servers":
        addresses = ",".join(value) if isinstance(value, list) else scalar(str, value, place)
        if "@" in addresses or "://" in addresses:
            raise ConfigError(f"{place}: give each broker as HOST:PORT, with nothing before it.")
        return addresses.replace(" ", "")
    if isinstance(default, bool):
        return scalar(bool, value, place)
    if isinstance(default, int | float) or key.endswith("_bytes"):
        return scalar(int, value, place)
    if key in _CHOICES and value not in _CHOICES[key]:
        raise ConfigError(f"{place}: unknown value. {suggestion(str(value), _CHOICES[key])}")
    return scalar(str, value, place)


def _check_certificates(settings: Mapping[str, Any]) -> None:
    """Faults that the client would report only as a broker that does not answer."""
    for key in "ssl_cafile", "ssl_certfile", "ssl_keyfile", "sasl_oauthbearer_cafile":
        if not settings[key]:
            continue
        if key.startswith("ssl") and not settings["security_protocol"].endswith("SSL"):
            raise ConfigError(f"kafka.{key}: it needs a security_protocol of SSL or SASL_SSL.")
        if not Path(settings[key]).is_file():
            raise ConfigError(f"kafka.{key}: there is no such file.")
        if key.endswith("cafile"):
            try:
                ssl.create_default_context(cafile=settings[key])
            except OSError:
                raise ConfigError(f"kafka.{key}: it holds no readable PEM certificate.") from None
    if settings["ssl_certfile"]:
        files = settings["ssl_certfile"], settings["ssl_keyfile"]
        try:  # with no password at all, OpenSSL would ask for one on the terminal
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(
                *files, settings["ssl_password"] or ""
            )
        except OSError:
            raise LoginError(
                "kafka.ssl_certfile: it cannot be used with this ssl_keyfile and ssl_password. "
                "Check that both files are PEM, and belong together."
            ) from None
