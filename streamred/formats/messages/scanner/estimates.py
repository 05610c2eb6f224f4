"""How many items an array has, by its punctuation alone, which is far quicker than a scan."""

import numpy as np

from streamred.formats.messages.scanner.tokens import ARRAY, COLON, COMMA, OBJECT
from streamred.jit.kernels import kernel
from streamred.model.arrays import Bytes, Ints


@kernel
def estimate_items(text: Bytes, starts: Ints, rows: Ints) -> Ints:
    """Each item is an object or follows a comma, but a field or an interval has a comma too."""
    items = np.empty(len(rows), np.int64)
    for place, row in enumerate(rows):
        braces = commas = np.int32(0)  # narrow, so that more bytes are counted at once
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            byte = text[at]
            braces = np.int32(braces + (byte == OBJECT))
            commas = np.int32(commas + (byte == COMMA) - ((byte == COLON) | (byte == ARRAY)))
        items[place] = braces if braces > commas + 2 else commas + 2
    return items
