"""Ids as bytes of one width, where they allow it. A Python string takes 60 bytes more."""

from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

WIDEST = 64  # beyond it, one long id would cost the short ones more than packing saves
WIDTH_STEP = 8  # so that ids that count up seldom widen the column


def packed_ids(texts: list[str]) -> NDArray[Any]:
    """As Python's strings unless all are short and ASCII. Zero bytes pad, so no id may have one."""
    joined, longest = "".join(texts), max(map(len, texts), default=0)
    if longest <= WIDEST and joined.isascii() and "\0" not in joined:
        return np.array(texts, f"S{max(longest + -longest % WIDTH_STEP, WIDTH_STEP)}")
    return np.fromiter(texts, object, len(texts))


def as_text(ids: NDArray[Any]) -> NDArray[Any]:
    """An array whose items are `str`."""
    return ids.astype(StringDType()) if ids.dtype.kind == "S" else ids
