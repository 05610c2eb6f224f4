"""A field is found by the hash of its dotted path, which continues its parent's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamred.formats.messages.scanner.layout import NOWHERE
from streamred.jit.kernels import inlined
from streamred.model.arrays import Ints

Hashes = NDArray[np.uint64]

FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


def path_hash(path: str) -> int:
    code = int(FNV_START)
    for byte in path.encode(errors="surrogatepass"):
        code = (code ^ byte) * int(_FNV_PRIME) % 2**64
    return code


def field_table(names: Sequence[str]) -> tuple[Hashes, Ints]:
    """An open-addressed table from the hash of a name to its index."""
    size = 1 << (4 * len(names)).bit_length()
    hashes, slots = np.zeros(size, np.uint64), np.full(size, NOWHERE, np.int32)
    for slot, name in enumerate(names):
        # An escaped character beyond 16 bits reaches the hash as two surrogates.
        units = np.frombuffer(name.encode("utf-16-le"), "<u2")
        for spelling in {name, "".join(map(chr, units))}:
            code = path_hash(spelling)
            place = (code >> 32) % size
            while slots[place] != NOWHERE:
                place = (place + 1) % size
            hashes[place], slots[place] = code, slot
    return hashes, slots


@inlined
def mix(code: np.uint64, byte: int) -> np.uint64:
    return (code ^ np.uint64(byte)) * _FNV_PRIME


@inlined
def slot_of(code: np.uint64, hashes: Hashes, slots: Ints) -> int:
    place = np.int64(code >> np.uint64(32)) & len(slots) - 1
    while slots[place] != NOWHERE and hashes[place] != code:
        place = place + 1 & len(slots) - 1
    return np.int64(slots[place])  # type: ignore[return-value]
