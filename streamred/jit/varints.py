"""The whole numbers of Kafka's records and of Avro."""

from streamred.jit.kernels import inlined
from streamred.model.arrays import Bytes


@inlined
def varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag number and the place after it, which is past `end` if the number is unsound."""
    number = shift = 0
    while at < end and shift < 63:
        byte = int(data[at])
        number |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1), at
    return 0, end + 1
