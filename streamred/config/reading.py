"""A table's configuration, as the readers of files and messages take it."""

from dataclasses import fields, replace
from typing import Any

from streamred.config.model import TableConfig
from streamred.formats.schema import ReadOptions
from streamred.model.schema import Schema


def read_options(table: TableConfig) -> ReadOptions:
    return replace(ReadOptions(**_settings_for(ReadOptions, table)), radius=tuple(table.radius))


def message_schema(table: TableConfig) -> Schema:
    return Schema(**_settings_for(Schema, table))


def _settings_for(kind: type[Any], table: TableConfig) -> dict[str, Any]:
    """The settings that `kind` has a field for; an unset one is left to its default."""
    values = {field.name: getattr(table, field.name, None) for field in fields(kind)}
    return {name: value for name, value in values.items() if value is not None}
