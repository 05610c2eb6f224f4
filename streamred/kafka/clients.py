"""kafka-python's clients, made from the `kafka` section with the defaults that are safe."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka import errors as kafka_errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from streamred.config.loader import scalar
from streamred.model.errors import ConfigError, StreamredError, suggestion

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
    "metrics_enabled": False,
    "reconnect_backoff_max_ms": 1_000,
    "request_timeout_ms": 15_000,
    "session_timeout_ms": 20_000,
}
_NOT_HONOURED = {"ssl_ciphers", "ssl_crlfile"}  # the client ignores one and fails on the other
_CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "AWS_MSK_IAM"),
    "compression_type": ("gzip", "snappy", "lz4", "zstd"),
}
_LIBRARY = {
    **KafkaAdminClient.DEFAULT_CONFIG,
    **KafkaProducer.DEFAULT_CONFIG,
    **KafkaConsumer.DEFAULT_CONFIG,
}


class UnreachableError(StreamredError):
    """No broker answered."""


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Raises a refused login, which the client's bootstrap takes for a broker that is down."""

    _failure: BaseException | None = None

    def get_connection(self, node_id: int | str | None, **options: Any) -> Any:
        if not self.cluster.is_bootstrap(node_id):
            return super().get_connection(node_id, **options)
        failure, self._failure = self._failure, None
        if isinstance(failure, kafka_errors.SaslAuthenticationFailedError):
            raise failure
        connection = super().get_connection(node_id, **options)
        connection.init_future.add_errback(lambda error: setattr(self, "_failure", error))
        return connection


def client_settings(section: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting, checked and typed: the section's over ours over the library's."""
    given = {key: _typed(key, value) for key, value in section.items() if value is not None}
    settings: dict[str, Any] = _LIBRARY | _DEFAULTS | given | _FIXED
    if "heartbeat_interval_ms" not in given:
        # Members learn of a rebalance from heartbeats, so this is part of every takeover.
        settings["heartbeat_interval_ms"] = min(1_000, settings["session_timeout_ms"] // 3)
    _check_security(settings)
    return settings


def consumer(section: Mapping[str, Any], **overrides: Any) -> KafkaConsumer:
    """Reads committed records as bytes. It commits nothing, and has no position until sought."""
    return connect(KafkaConsumer, client_settings(section) | overrides)


def producer(section: Mapping[str, Any], **overrides: Any) -> KafkaProducer:
    """Idempotent. Its `flush()` hides failures, so check the future of every send."""
    return connect(KafkaProducer, client_settings(section) | overrides)


def connect(kind: type[Any], settings: Mapping[str, Any]) -> Any:
    """A connected client of this kind, or an error that says what to check."""
    networks = []

    def network(**configs: Any) -> KafkaNetClient:
        # Its warning of slow tasks only ever says that another thread held the GIL.
        loop = NetworkSelector(**configs, slow_task_threshold_secs=0)
        networks.append(KafkaNetClient(loop, _Connections(loop, **configs)))
        return networks[-1]

    try:
        taken = {key: settings[key] for key in kind.DEFAULT_CONFIG if key in settings}
        return kind(**taken | {"kafka_client": network})
    except (kafka_errors.KafkaError, ValueError) as error:
        for abandoned in networks:  # a failed constructor leaves its thread running
            abandoned.close()
        if isinstance(error, kafka_errors.SaslAuthenticationFailedError):
            raise ConfigError(
                "kafka: the broker refused the login. Check sasl_mechanism, the user name and "
                "the password."
            ) from None
        if not isinstance(error, kafka_errors.RetriableError):
            raise ConfigError(f"kafka: {error}") from None
        # The client can miss a refused login, if the broker hangs up in the same breath.
        login = ", user name and password" if settings["sasl_mechanism"] else ""
        raise UnreachableError(
            f"no broker answers at {settings['bootstrap_servers']}. Check that it runs, and that "
            f"it expects this kafka.security_protocol and these certificates{login}."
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


def _check_security(settings: Mapping[str, Any]) -> None:
    """Faults that the client would report only as a broker that does not answer."""
    protocol, mechanism = settings["security_protocol"], settings["sasl_mechanism"]
    if protocol.startswith("SASL") != bool(mechanism):
        raise ConfigError("kafka.sasl_mechanism: it goes with a security_protocol of SASL_*.")
    if mechanism and mechanism.startswith(("PLAIN", "SCRAM")):
        for key in "sasl_plain_username", "sasl_plain_password":
            if not settings[key]:
                raise ConfigError(f"kafka.{key}: missing, and {mechanism} needs it.")
    for key in "ssl_cafile", "ssl_certfile", "ssl_keyfile":
        if settings[key] and not protocol.endswith("SSL"):
            raise ConfigError(f"kafka.{key}: it needs a security_protocol of SSL or SASL_SSL.")
        if settings[key] and not Path(settings[key]).is_file():
            raise ConfigError(f"kafka.{key}: there is no such file.")
    if settings["ssl_cafile"]:
        try:
            ssl.create_default_context(cafile=settings["ssl_cafile"])
        except OSError:
            raise ConfigError("kafka.ssl_cafile: it holds no readable PEM certificate.") from None
