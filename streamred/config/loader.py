"""Reads the configuration from YAML.

An error names the setting's place. It never quotes a value of `kafka`, `schema_registry` or
`snapshots`, nor the file's text, since those may hold secrets.
"""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass, replace
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec
import yaml

from streamred.config.model import Config, Servers
from streamred.model.errors import ConfigError, placed, suggestion
from streamred.model.schema import STANDARD_INPUT
from streamred.model.settings.inputs import Input
from streamred.model.settings.readings import duration
from streamred.model.settings.reduct import Alpha, Seconds, Window, alpha_of

Section = TypeVar("Section", bound=Servers)

# Where YAML needs a plain space, or would drop one. Within a name it may be meant.
_SPACES = "[\xa0\u2000-\u200b\u202f\u3000]"
_ODD_SPACE = re.compile(rf"(?:^-?|[:\s]){_SPACES}|{_SPACES}$")
_SECRET = re.compile(r"password|secret|token|key$")
_EXPECTED = {int: "a whole number", float: "a number", bool: "true or false", str: "one value"}


def load(path: str | Path) -> Config:
    """Read and check a configuration file."""
    document = _document(path)
    with placed(f"{path}: "):
        return _anchored(_build(Config, document, ""), Path(path).absolute())


def load_servers(path: str | Path) -> tuple[Servers, dict[str, Any]]:
    """Only the sections that name servers, of a file that may have no table. Also as written."""
    document = _document(path)
    with placed(f"{path}: "):
        sections = _mapping(document, "").items()
        written = {name: part for name, part in sections if name in ("kafka", "schema_registry")}
        return _anchored_servers(_build(Servers, written, ""), Path(path).absolute()), written


def _document(path: str | Path) -> Any:
    try:
        with Path(path).open("rb") as file:
            return yaml.load(file, _TextLoader)
    except OSError as error:
        raise ConfigError(
            f"{path}: {error.strerror}. Name a configuration file, or write one with "
            "`streamred init FILE > config.yaml`."
        ) from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}, column {mark.column + 1}" if mark else "the file"
        if mark and mark.line < len(lines := Path(path).read_bytes().splitlines()):
            _check_spaces(path, mark.line, lines[mark.line].decode(errors="replace"))
        raise ConfigError(
            f"{path}: {where} is not valid YAML. Save it as UTF-8, indent with spaces, and quote "
            'values that hold special characters, as in "@key" or {topic: "${TOPIC}"}.'
        ) from None


def _check_spaces(path: str | Path, line: int, text: str) -> None:
    """Web pages and word processors put these in, and YAML takes them for letters."""
    if found := _ODD_SPACE.search(text):
        line += text.count("\n", 0, found.end())
        name = unicodedata.name(found[0][-1]).lower()
        raise ConfigError(f"{path}: line {line + 1} has a {name}. Type a plain space in its place.")


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text, so that a sensor called `no` or a password `0123` survives."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def scan_plain(self) -> Any:
        token: Any = super().scan_plain()
        _check_spaces(self.name, token.start_mark.line, token.value)
        return token

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        for (before, _), (key, value) in pairwise(node.value) if node.flow_style else ():
            # A comma ends the value, and the rest of the secret would be quoted as a setting.
            if value.value == "" and _SECRET.search(name := str(before.value)):
                where = f"{self.name}: line {key.start_mark.line + 1}"
                raise ConfigError(f"{where}: the value of {name!r} has a comma. Put it in quotes.")
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                where = f"{self.name}: line {key.start_mark.line + 1}"
                raise ConfigError(f"{where}: {name!r} is set twice. Keep one.")
            seen.add(name)
        return node


def _anchored(config: Config, path: Path) -> Config:
    """The same, with relative paths starting at the configuration file."""

    def anchored(section: Any, place: str) -> Any:
        if not (section and (file := section.input.file)):
            return section
        return replace(section, input=Input(file=_absolute(file, path, f"{place}.input.file")))

    tables = {}
    for name, table in config.tables.items():
        labels = anchored(table.labels, f"tables.{name}.labels")
        tables[name] = replace(anchored(table, f"tables.{name}"), labels=labels)
    folder = _absolute(config.snapshots.path, path, "snapshots.path")
    snapshots = replace(config.snapshots, path=folder)
    return replace(_anchored_servers(config, path), tables=tables, snapshots=snapshots, path=path)


def _anchored_servers(servers: Section, path: Path) -> Section:
    def files(section: Mapping[str, Any], place: str) -> dict[str, Any]:
        named = ((key, value) for key, value in section.items() if isinstance(value, str))
        return {k: _absolute(v, path, f"{place}.{k}") for k, v in named if k.endswith("file")}

    if registry := servers.schema_registry:
        registry = replace(registry, **files(vars(registry), "schema_registry"))
    kafka = servers.kafka | files(servers.kafka, "kafka")
    return replace(servers, kafka=kafka, schema_registry=registry)


def _absolute(name: str, config: Path, place: str) -> str:
    is_local = name != STANDARD_INPUT and "://" not in name
    try:
        return str(config.parent / Path(name).expanduser()) if is_local else name
    except RuntimeError:
        raise ConfigError(f"{place}: its ~ names no home folder. Give the full path.") from None


def _build(kind: Any, value: Any, place: str) -> Any:
    """`value`, as YAML gave it, turned into the type `kind`."""
    origin, parts = get_origin(kind), get_args(kind)
    if kind == Alpha:
        return alpha_of(_build(str, value, place))
    if origin in (Union, UnionType):
        [kind] = (part for part in parts if part is not NoneType)
        return _build(kind, value, place)
    if is_dataclass(kind):
        return _build_section(kind, value, place)
    if origin is Literal:  # the setting's own check knows the choices
        return _build(str, value, place)
    if origin in (dict, Mapping):
        items = _mapping(value, place).items()
        return {key: _build(parts[1], item, f"{place}.{key}") for key, item in items}
    if origin is tuple:
        if not isinstance(value, list):
            raise ConfigError(f"{place}: expected a list, such as [a, b].")
        return tuple(_build(parts[0], item, f"{place}[{i}]") for i, item in enumerate(value))
    if kind is Any and isinstance(value, list):
        return list(_build(tuple[str, ...], value, place))
    if isinstance(value, str):
        value = _expanded(value, place)
    return duration(place, str(value)) if kind == Seconds else scalar(kind, value, place)


def _build_section(kind: Any, value: Any, place: str) -> Any:
    prefix = f"{place}." if place else ""
    known = {f.name: f for f in fields(kind) if f.metadata.get("setting", True)}
    given = _mapping(value, place, known)
    for key in given:
        if key not in known:
            raise ConfigError(f"{prefix}{key}: unknown setting. {suggestion(key, known)}")
    for key, setting in known.items():
        if given.get(key) is None and setting.default is setting.default_factory is MISSING:
            raise ConfigError(f"{prefix}{key}: missing. This setting is required.")
    hints = get_type_hints(kind, include_extras=True)
    if isinstance(given.get("attributes"), dict):  # names with their paths
        hints["attributes"] = dict[str, str]
    values = {k: _build(hints[k], v, prefix + k) for k, v in given.items() if v is not None}
    with placed(prefix.removesuffix("window.") if kind is Window else prefix):  # it names itself
        return kind(**values)


def _mapping(value: Any, place: str, known: Iterable[str] = ()) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        choices = f" {suggestion('', known)}" if known else ""
        where = place or "the top level"
        raise ConfigError(f"{where}: expected settings, as in {{name: value}}.{choices}")
    settings = {str(key): item for key, item in (value or {}).items()}
    for key, item in settings.items():
        if item is None and (run_on := re.match(r"(\w*)[:= ]", key)):  # the rest may be a secret
            raise ConfigError(f"{place}.{run_on[1]}: put a colon and a space before the value.")
    return settings


def _expanded(text: str, place: str) -> str:
    """`text` with each ${NAME} or ${NAME:-default} filled in. $${ stands for a literal ${."""

    def fill(match: re.Match[str]) -> str:
        if match["name"] is None:
            return "${"
        value = os.environ.get(match["name"])
        if value is None and match["default"] is None:
            raise ConfigError(f"{place}: the environment variable {match['name']} is not set.")
        return value or match["default"] or ""

    return re.sub(r"\$\$\{|\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}", fill, text)


def scalar(kind: Any, value: Any, place: str) -> Any:
    """A setting's text as a number, a truth value or text."""
    if isinstance(value, str) and kind in (int, float):
        value = re.sub(r"^(-?)\.", r"\g<1>0.", value.replace("_", ""))  # YAML's 10_000 and .5
    elif isinstance(value, str) and kind is bool:
        value = {"yes": True, "on": True, "no": False, "off": False}.get(value.lower(), value)
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        raise ConfigError(f"{place}: expected {_EXPECTED[kind]}.") from None
