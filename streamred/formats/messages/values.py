"""The JSON values that the scanner has found, as Python's numbers and texts."""

import json
import math
import re
from typing import Annotated, Any

import msgspec
import numpy as np

from streamred.formats.messages import scanner
from streamred.formats.validation import Texts
from streamred.model.arrays import Bytes, Ints
from streamred.model.labels import id_text
from streamred.model.schema import MAX_TEXT_LENGTH

_NUMBER = re.compile(r"\s*[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)\s*", re.I)
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[][{},]')
_LONG_VALUE_BYTES = 1000  # an array or object this long can only be rejected
_QUOTED_TOKENS = 60  # a rejection's message shows no more of it

plain_numbers = msgspec.json.Decoder(list[float]).decode
_Text = Annotated[str, msgspec.Meta(max_length=MAX_TEXT_LENGTH)]
_Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_plain_labels = msgspec.json.Decoder(list[_Text | _Integer]).decode


def load_json(text: bytes) -> Any:
    """Whatever the scanner lets through: NaN, lone surrogates and numbers of any length too."""
    return json.loads(text.decode(), parse_int=lambda n: int(n) if len(n) < 300 else float(n))


def load_spans(text: Bytes, spans: Ints) -> list[Any]:
    """The value in each span, or "" if it is empty. A long array or object loses its end."""
    long = spans[:, 1] - spans[:, 0] > _LONG_VALUE_BYTES
    values: list[Any] = load_json(scanner.gather(text, spans * ~long[:, None]).tobytes())
    for row in np.flatnonzero(long).tolist():
        values[row] = load_json(abridged(text[slice(*spans[row])].tobytes(), _QUOTED_TOKENS))
    return values


def abridged(value: bytes, tokens: int) -> bytes:
    """The start of a JSON value with its brackets closed. Parsing takes up to 30 times its size."""
    closers = bytearray()
    for count, token in enumerate(_TOKEN.finditer(value)):
        if token[0] in b"[{":
            closers += b"]" if token[0] == b"[" else b"}"
        elif token[0] in b"]}":
            del closers[-1:]
        elif token[0] == b"," and count > tokens:
            return value[: token.start()] + closers[::-1]
    return value


def number(value: object) -> float | None:
    """A bound, with infinity for any that is not finite; None if the value is no number."""
    if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        try:
            bound = float(value)  # type: ignore[arg-type]
        except ValueError:  # the pattern's idea of a space is wider than float's
            return None
        return math.inf if math.isnan(bound) else bound
    return None


def labels(text: Bytes, spans: Ints, fractions: bool = False) -> tuple[Texts, dict[int, object]]:
    """The texts of classes, ids or categories, and by row the values that cannot be one."""
    try:
        return np.array([*map(str, _plain_labels(scanner.gather(text, spans).data))], object), {}
    except msgspec.DecodeError:
        values = load_spans(text, spans)
    wrong = {row: value for row, value in enumerate(values) if not _is_label(value, fractions)}
    return np.array(["" if r in wrong else id_text(v) for r, v in enumerate(values)], object), wrong


def _is_label(value: object, fractions: bool) -> bool:
    if isinstance(value, str):
        intact = value.isascii() or not re.search("[\ud800-\udfff]", value)
        return intact and len(value) <= MAX_TEXT_LENGTH
    if isinstance(value, float):
        return math.isfinite(value) if fractions else value.is_integer()
    return isinstance(value, int)
