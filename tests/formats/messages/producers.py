"""Messages as confluent-kafka's own serializers frame them."""

import json
import tempfile
from importlib.resources import files
from pathlib import Path

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_tools import protoc

from testkit.servers import unique

_DRAFT = "http://json-schema.org/draft-07/schema#"  # a name, which nobody fetches
_SETTINGS = {"subject.name.strategy.type": "TOPIC"}


def message_class(name, sources):
    """The class of a Protobuf message, from its file and those that it imports."""
    with tempfile.TemporaryDirectory() as folder:
        for file, text in sources.items():
            Path(folder, file).write_text(f'syntax = "proto3";\n{text}')
        known = f"-I{files('grpc_tools') / '_proto'}", f"-I{files('grpc_tools').parent}"
        output = "--include_imports", f"--descriptor_set_out={folder}/set"
        assert not protoc.main(["protoc", f"-I{folder}", *known, *output, *sources])
        compiled, pool = (
            FileDescriptorSet.FromString(Path(folder, "set").read_bytes()),
            DescriptorPool(),
        )
    for file in compiled.file:
        pool.AddSerializedFile(file.SerializeToString())
    return GetMessageClass(pool.FindMessageTypeByName(name))


class Producer:
    def __init__(self, url):
        self.client = SchemaRegistryClient({"url": url})

    def refer(self, name, text, kind):
        subject = unique("part")
        self.client.register_schema(subject, Schema(text, kind))
        return SchemaReference(name, subject, 1)

    def avro(self, schema, value, references=()):
        schema = Schema(json.dumps(schema), "AVRO", list(references))
        return self._framed(AvroSerializer(self.client, schema, conf=_SETTINGS), value)

    def json(self, schema, value):
        schema = json.dumps({"$schema": _DRAFT, "title": "Row", **schema})
        return self._framed(JSONSerializer(schema, self.client, conf=_SETTINGS), value)

    def protobuf(self, message):
        return self._framed(ProtobufSerializer(type(message), self.client, _SETTINGS), message)

    def _framed(self, serializer, value):
        return serializer(value, SerializationContext(unique("topic"), MessageField.VALUE))
