"""A table's configuration, as the readers of files and messages take it."""

from dataclasses import fields

from streamred.config.model import TableConfig
from streamred.model.declarations import settings_of
from streamred.model.options import ReadOptions
from streamred.model.schema import Schema


def read_options(table: TableConfig) -> ReadOptions:
    return ReadOptions(**{name: getattr(table, name) for name in settings_of(ReadOptions)})


def message_schema(table: TableConfig) -> Schema:
    values = {field.name: getattr(table, field.name) for field in fields(Schema)}
    return Schema(**{name: value for name, value in values.items() if value is not None})
