"""Protobuf messages as JSON. `protoc` compiles a schema, in a process of its own."""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from streamred.formats.messages.logical import decimal, moment
from streamred.formats.messages.registry.client import RegistryError, UnusableSchemaError
from streamred.formats.validation import Fault

_ROOT = "streamred-root.proto"
_FILE_NAME = re.compile(r"\w[\w.-]{0,99}(?:/\w[\w.-]{0,99}){0,20}", re.ASCII)  # it stays inside
_COMPILE_SECONDS = 60
_MOST_ITEMS = 3  # of a repeated field: no path enters one, and an interval has two
_MISMATCH: Fault = "malformed", "it does not fit its Protobuf schema. Check the producer."

# A registry takes these for granted, and so lists no reference to them.
_GOOGLE_TYPES = Path(str(files("google.type").joinpath("date.proto"))).parent
_BUILT_IN = {
    "confluent/meta.proto": """syntax = "proto3"; package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/types/decimal.proto": """syntax = "proto3";
        import public "confluent/type/decimal.proto";""",
    "confluent/type/variant.proto": """syntax = "proto3"; package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }""",
}
_WRAPPED = "Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"
_WELL_KNOWN: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": lambda at: moment(at.seconds * 10**9 + at.nanos, 1),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.type.Date": lambda day: f"{day.year:04}-{day.month:02}-{day.day:02}",
    "google.type.Decimal": lambda number: number.value or None,
    "confluent.type.Decimal": lambda number: decimal(number.value, number.scale),
    **{f"google.protobuf.{kind}Value": lambda box: box.value for kind in _WRAPPED},
    **{f"google.protobuf.{n}": json_format.MessageToDict for n in ("Struct", "Value", "ListValue")},
}
_protoc = files("grpc_tools")  # raises if the extra is not whole


def reader(
    schema: str, references: Mapping[str, str]
) -> tuple[Callable[[bytes], bytes | Fault], bytes]:
    """The reader, and what the schema says of the wire. Each text is source, or base64."""
    pool, compiled = DescriptorPool(), _compiled({**references, _ROOT: schema})
    try:
        for file in compiled.file:
            pool.Add(file)
    except TypeError as error:
        raise UnusableSchemaError(str(error)) from None
    root = compiled.file[-1]

    @lru_cache(100)
    def class_at(indexes: tuple[int, ...]) -> Any:
        name, options = root.package, list(root.message_type)
        for index in indexes:
            if options[index].options.map_entry:  # Java does not count those that `map` implies
                options = [option for option in options if not option.options.map_entry]
            name, options = f"{name}.{options[index].name}", list(options[index].nested_type)
        return GetMessageClass(pool.FindMessageTypeByName(name.lstrip(".")))

    def read(value: bytes) -> bytes | Fault:
        try:
            indexes, start = _indexes(value)
            return msgspec.json.encode(_plain(class_at(indexes).FromString(value[start:])))
        except (DecodeError, IndexError, ValueError, RecursionError, json_format.Error):
            return _MISMATCH

    return read, repr(sorted(_wire(root.message_type))).encode()


def _wire(messages: Any) -> set[tuple[str, str, int, int]]:
    """The fields, without what two registries may write differently."""
    own = {(m.name, f.name, f.number, f.type) for m in messages for f in m.field}
    return own.union(*(_wire(message.nested_type) for message in messages))


def _indexes(value: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the file's messages this is, and where it starts.

    A count and then the indexes lead it, as zigzag varints. The count 0 means the first message.
    """
    numbers, number, shift = list[int](), 0, 0
    for at, byte in enumerate(value[:100]):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number % 2:
                break
            numbers.append(number // 2)
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), at + 1
            number = shift = 0
    raise IndexError


def _plain(message: Any) -> Any:
    """A field that can be absent is left out. Any other is there, since proto3 sends no zeros."""
    if convert := _WELL_KNOWN.get(message.DESCRIPTOR.full_name):
        return convert(message)
    plain = {}
    for field in message.DESCRIPTOR.fields:
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        if not field.is_repeated:
            plain[field.name] = _value(field, value)
        elif isinstance(value, Mapping):
            each = field.message_type.fields_by_name["value"]
            plain[field.name] = {str(key): _value(each, value[key]) for key in sorted(value)}
        else:
            plain[field.name] = [_value(field, item) for item in value[:_MOST_ITEMS]] or None
    return plain


def _value(field: Any, value: Any) -> Any:
    if field.message_type:
        return _plain(value)
    if field.enum_type and (known := field.enum_type.values_by_number.get(value)):
        return known.name
    return value


def _compiled(schemas: Mapping[str, str]) -> Any:
    """Each file after those that it imports, so the root is last."""
    try:
        with tempfile.TemporaryDirectory() as name:
            folder, given = Path(name), FileDescriptorSet()
            for file, text in (_BUILT_IN | dict(schemas)).items():
                if not _FILE_NAME.fullmatch(file):
                    raise UnusableSchemaError(f"it imports {file}, which is no plain file name")
                if file.startswith("google/protobuf/"):  # the library's own are used
                    continue
                if descriptor := _descriptor(text):
                    descriptor.name = file
                    given.file.append(descriptor)
                else:
                    (folder / "source" / file).parent.mkdir(parents=True, exist_ok=True)
                    (folder / "source" / file).write_text(text, "utf-8")
            (folder / "given").write_bytes(given.SerializeToString())
            _run_protoc(folder)
            return FileDescriptorSet.FromString((folder / "compiled").read_bytes())
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        raise UnusableSchemaError("it imports a file and a folder of one name") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RegistryError(f"a Protobuf schema could not be compiled ({error}).") from None


def _descriptor(text: str) -> Any:
    try:
        return (
            FileDescriptorProto.FromString(base64.b64decode(text, validate=True)) if text else None
        )
    except (ValueError, DecodeError):
        return None


def _run_protoc(folder: Path) -> None:
    # -P keeps the folder, which holds files that others have named, off Python's path.
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "-Isource"]
    command += [f"-Igoogle/type={_GOOGLE_TYPES}", "--descriptor_set_in=given"]
    command += ["--include_imports", "--descriptor_set_out=compiled", _ROOT]
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_COMPILE_SECONDS)
    if done.returncode < 0:
        raise OSError(f"protoc ended with signal {-done.returncode}")
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnusableSchemaError(last_line.replace(_ROOT, "schema"))
