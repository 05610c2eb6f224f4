"""kafka-python's private names are used in one file, and are still where that file expects them."""

import ast
import inspect
from pathlib import Path

import pytest
from kafka import KafkaAdminClient, KafkaConsumer
from kafka.cluster import ClusterMetadata
from kafka.coordinator.base import BaseCoordinator
from kafka.net.connection import KafkaConnection
from kafka.net.manager import KafkaConnectionManager
from kafka.net.transport import KafkaTCPTransport
from kafka.protocol import parser
from kafka.protocol.frame import KafkaBytes

from streamred.kafka import internals

OWNERS = {
    "_build_transport": KafkaConnectionManager,
    "_conns": KafkaConnectionManager,
    "_controller_id": KafkaAdminClient,
    "_coordinator": KafkaConsumer,
    "_coordinator_brokers": ClusterMetadata,
    "_join_task": BaseCoordinator,
    "_manager": KafkaAdminClient,
    "_net": KafkaConnectionManager,
    "_sasl_authenticate": KafkaConnection,
    "_sock": KafkaTCPTransport,
    "_sock_recv": KafkaTCPTransport,
}


def private_names(source):
    """Those that the source defines, and those that it uses. `x._y = ...` defines only on self."""
    defined, used = {"_make"}, set()  # a NamedTuple's
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[1] != "_":
            is_own = getattr(node.value, "id", None) == "self" and isinstance(node.ctx, ast.Store)
            (defined if is_own else used).add(node.attr)
    return defined, used


def test_only_one_file_uses_private_names():
    for path in Path(internals.__file__).parent.glob("*.py"):
        defined, used = private_names(path.read_text())
        listed = OWNERS.keys() - {"_build_transport"} if path.stem == "internals" else set()
        assert used - defined == listed, path.name


@pytest.mark.parametrize("name", OWNERS)
def test_the_name_has_not_moved(name):
    defined, used = private_names(inspect.getsource(OWNERS[name]))
    assert name in defined & used


def test_a_response_is_buffered_as_the_client_would_and_read_without_a_copy():
    assert "KafkaBytes(nbytes)" in inspect.getsource(parser.KafkaProtocol.receive_bytes)
    ours, theirs = parser.KafkaBytes(6), KafkaBytes(6)
    for buffer in ours, theirs:
        buffer.write(b"ab"), buffer.write(b"cdef"), buffer.seek(0)
    assert ours.read(2) == theirs.read(2) == b"ab"
    assert (rest := ours.read()) == theirs.read() == b"cdef"
    assert rest.obj is ours
    assert ours.tell() == theirs.tell()
