"""Finds the wanted fields in JSON, without the GIL and without a Python object for each number.

A JSON library builds some seventy objects for a message of 24 intervals, which costs as much as
fetching it from Kafka, and one NaN in an array loses the whole array. So `scan` checks the
grammar and notes where the fields are, and `read_bounds` makes arrays of the numbers that have one
exact and cheap conversion. Every other value is handed on by `gather`, for a library to decode.
"""

from streamred.formats.messages.scanner.bounds import read_bounds
from streamred.formats.messages.scanner.estimates import estimate_items
from streamred.formats.messages.scanner.names import Hashes, field_table
from streamred.formats.messages.scanner.spans import distinct, gather
from streamred.formats.messages.scanner.walk import scan

__all__ = ["Hashes", "distinct", "estimate_items", "field_table", "gather", "read_bounds", "scan"]
