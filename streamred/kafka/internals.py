"""Every private name of kafka-python that we use, and the faults of its network layer that we mend.

tests/kafka/test_internals.py fails when one of these names moves, or is used in another file.
"""

import random
import socket
import ssl
import time
from types import SimpleNamespace
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol import parser
from kafka.protocol.admin import DescribeConfigsRequest, DescribeGroupsRequest
from kafka.protocol.frame import KafkaBytes

from streamred.kafka.codes import first_code, translate
from streamred.kafka.errors import KafkaError, LoginError

Node = int | str  # the client's name for a connection to a broker

_NEVER_MS = 7 * 86_400_000  # for the client's own request timer, which runs on through a throttle
_RECEIVED_BYTES = 1 << 20
_POLL_SECONDS = 0.02  # while a connection takes no requests


class _Frame(KafkaBytes):  # type: ignore[misc]
    """The client's buffer for a response, less three copies of every byte."""

    def write(self, data: bytes) -> None:
        start = self.tell()
        memoryview(self)[start : start + len(data)] = data
        self.seek(start + len(data))

    def read(self, nbytes: int | None = None) -> Any:
        if nbytes is not None:
            return super().read(nbytes)
        rest = memoryview(self)[self.tell() :]
        self.seek(len(self))
        return rest


parser.KafkaBytes = _Frame


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Never creates a topic, and raises a refused login, which the client takes for an outage."""

    login_failure: KafkaError | None = None  # of the latest attempt

    def __init__(self, net: NetworkSelector, **configs: Any) -> None:
        super().__init__(net, **configs)
        self.cluster.config["allow_auto_create_topics"] = False  # the client does not pass it on

    def get_connection(self, node_id: Node | None, **options: Any) -> Any:
        if self.cluster.is_bootstrap(node_id) and isinstance(self.login_failure, LoginError):
            failure, self.login_failure = self.login_failure, None
            raise failure
        is_new = node_id not in self._conns
        connection = super().get_connection(node_id, **options)
        if is_new:
            self._watch_login(connection)
        return connection

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = lambda: _receive(transport._sock)
        return transport

    def _watch_login(self, connection: Any) -> None:
        authenticate = connection._sasl_authenticate

        async def watched(timeout_at: float | None = None) -> None:
            try:
                await authenticate(timeout_at)
            except errors.RetriableError:
                raise
            except Exception as error:
                # The client's loops survive only its own errors, so ours travels as the cause.
                self.login_failure = _login_failure(error)
                raise errors.KafkaConnectionError(str(self.login_failure)) from self.login_failure

        connection._sasl_authenticate = watched
        connection.init_future.add_callback(lambda _: setattr(self, "login_failure", None))
        connection.init_future.add_errback(self._note_certificates)

    def _note_certificates(self, error: BaseException) -> None:
        for cause in error.__context__, *error.args, error:
            reason = cause.reason or "" if isinstance(cause, ssl.SSLError) else ""
            if "CERTIFICATE" in reason or "UNKNOWN_CA" in reason:  # OpenSSL's names for its codes
                self.login_failure = LoginError(
                    f"kafka: the TLS handshake failed ({reason}). Check that ssl_cafile vouches "
                    "for the broker under this host name, and that the broker trusts ssl_certfile."
                )


def _receive(link: socket.socket) -> tuple[bytes, Exception | None]:
    """The client's own takes 4 kB at a time, and waits for the GIL after each.

    It also drops the last bytes before a hang-up, which is how a broker refuses a login.
    """
    chunks, failure = [], None
    try:
        while chunk := link.recv(_RECEIVED_BYTES):
            chunks.append(chunk)
        failure = errors.KafkaConnectionError("socket disconnected")
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        pass
    except OSError as error:
        failure = errors.KafkaConnectionError(error)
    return b"".join(chunks), None if chunks else failure  # the next read meets the hang-up again


def _login_failure(error: Exception) -> KafkaError:
    if isinstance(error, KafkaError):
        return error
    if isinstance(error, errors.BrokerResponseError):
        return translate(error, "kafka")
    return LoginError(f"kafka: the login failed: {error}. Check the credentials.")


class SharedConnections(Connections):
    """For many threads. A request waits out a throttle (KIP-219), and its time starts afterwards.

    A quota mutes the connection that exceeded it. So each broker has one connection for records,
    named by the broker's id, and a control connection for everything else.
    """

    def __init__(self, net: NetworkSelector, **configs: Any) -> None:
        # Each waiting thread has one request in flight, and the client refuses any beyond this.
        super().__init__(net, **configs | {"max_in_flight_requests_per_connection": 10_000})
        self._muted_until: dict[Node, float] = {}

    @property
    def throttled(self) -> bool:
        return max(self._muted_until.copy().values(), default=0) > time.monotonic()

    def control(self, broker: int) -> Node:
        node = f"coordinator-{broker}"  # the client's name for its second connection
        if address := self.cluster.broker_metadata(broker):
            entry = type(address)(node, address.host, address.port, None)
            self.cluster._coordinator_brokers[node] = entry
        return node

    def least_loaded_node(self) -> Node | None:
        """The control connection that is likeliest to answer at once."""

        def load(node: Node) -> tuple[bool, int, bool, float]:
            link = self._conns.get(node)
            waiting = len(link.in_flight_requests) + link.initializing if link else 0
            return self.connection_delay(node) > 0, waiting, not link, random.random()

        nodes = [self.control(broker.node_id) for broker in self.cluster.brokers()]
        return min(nodes, key=load, default=None)

    def ask(self, node: Node | None, request: Any, seconds: float | None) -> Any:
        """Blocks. Giving up early, after `seconds`, leaves the connection to the other threads."""

        async def answer() -> Any:
            chosen = self.least_loaded_node() if node is None else node
            if seconds is None:
                return await self._exchange(chosen, request)
            return await self._wait(chosen, self.send(request, chosen), time.monotonic(), seconds)

        return self.run(answer)

    def send(self, request: Any, node_id: Node | None = None) -> Any:
        node = self.least_loaded_node() if node_id is None else node_id
        return self.call_soon(self._exchange, node, request)

    async def _exchange(self, node: Any, request: Any) -> Any:
        since, seconds = time.monotonic(), self.config["request_timeout_ms"] / 1000
        while True:
            pending = super().send(request, node, _NEVER_MS)
            unsent = isinstance(pending.exception, errors.NodeNotReadyError)
            if not unsent or self._left(node, since, seconds) <= 0:
                break
            await self._net.sleep(max(self._left(node, since, 0), _POLL_SECONDS))
        pending.add_callback(lambda response: self._note_throttle(node, response))
        try:
            response = await self._wait(node, pending, since, seconds)
        except errors.KafkaTimeoutError as error:
            if connection := self._conns.get(node):
                connection.close(error)
            raise
        # The admin client drops the error codes of these, or turns them into text.
        hides_codes = isinstance(request, DescribeConfigsRequest | DescribeGroupsRequest)
        if hides_codes and (code := first_code(response)):
            raise errors.for_code(code)
        return response

    async def _wait(self, node: Any, pending: Any, since: float, seconds: float) -> Any:
        while True:
            try:
                return await self.wait_for(pending, 1000 * max(self._left(node, since, seconds), 0))
            except errors.KafkaTimeoutError:
                if pending.failed() or self._left(node, since, seconds) <= 0:
                    raise

    def _left(self, node: Node, since: float, seconds: float) -> float:
        return max(since, self._muted_until.get(node, 0)) + seconds - time.monotonic()

    def _note_throttle(self, node: Node, response: Any) -> None:
        if milliseconds := getattr(response, "throttle_time_ms", 0):
            self._muted_until[node] = time.monotonic() + milliseconds / 1000


class Network(KafkaNetClient):  # type: ignore[misc]
    """What a client takes as its `kafka_client`."""

    def __init__(self, kind: type[Connections], **configs: Any) -> None:
        # Its warning of slow tasks only ever says that another thread held the GIL.
        loop = NetworkSelector(**configs, slow_task_threshold_secs=0)
        # The admin client would keep statistics of each request, whatever `metrics_enabled` says.
        self.connections = kind(loop, **configs | {"metrics": None})
        super().__init__(loop, self.connections)


def connections_of(admin: KafkaAdminClient) -> SharedConnections:
    connections: SharedConnections = admin._manager
    return connections


def forget_controller(admin: KafkaAdminClient) -> None:
    """The client would keep a dead one for ever."""
    admin._controller_id = None


def request_rejoin(consumer: KafkaConsumer) -> None:
    consumer._coordinator.request_rejoin()


def keep_join(consumer: KafkaConsumer) -> None:
    """Call it between polls, so that the next one finishes a join that is under way.

    The client forgets such a join if a change of topics started it. And it drops one that ends
    between two polls and joins again, which can keep a group rebalancing for ever.
    """
    if join := consumer._coordinator._join_task:
        unread = SimpleNamespace(add_callback=join.add_callback, add_errback=join.add_errback)
        unread.is_done = False
        consumer._coordinator._join_task = unread
        request_rejoin(consumer)
