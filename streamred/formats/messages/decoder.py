"""The interface behind which every format of message is decoded."""

from collections.abc import Sequence
from typing import Protocol

from streamred.formats.messages.json import JsonDecoder
from streamred.model.arrays import Bools, Ints
from streamred.model.decoded import Decoded, Reason
from streamred.model.schema import Schema


class Decoder(Protocol):
    """What a message decodes to depends on it alone, since recovery decodes it again."""

    @property
    def schema(self) -> Schema: ...

    def decode(
        self,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        timestamps: Sequence[int] | Ints | None = None,
    ) -> Decoded:
        """The objects in records with these values, keys and timestamps in milliseconds."""

    def estimate_objects(self, values: Sequence[bytes | None]) -> Ints:
        """About how many objects or rejections each message gives, without decoding it."""

    def reject(
        self,
        values: Sequence[bytes | None],
        decoded: Decoded,
        rows: Bools,
        reason: Reason,
        message: str,
    ) -> Decoded:
        """`decoded`, which came from `values`, with the marked rows turned into rejections."""


def decoder_for(schema: Schema) -> Decoder:
    return JsonDecoder(schema)
