"""A table's configuration, as the readers of files and messages take it."""

from streamred.config.model import TableConfig
from streamred.model.options import ReadOptions
from streamred.model.schema import Schema


def read_options(table: TableConfig) -> ReadOptions:
    return table


def message_schema(table: TableConfig) -> Schema:
    return table.schema()
