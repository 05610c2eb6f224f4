"""The JSON values that the scanner has found, as Python's numbers and texts."""

import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from streamred.formats.messages import scanner
from streamred.formats.times import DateOrder, epoch_seconds, seconds
from streamred.formats.validation import Texts
from streamred.model.arrays import Bytes, Floats, Ints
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


def is_utf8(text: Bytes) -> bool:
    try:
        return bool(text.max(initial=0) < 0x80 or str(text.data, "utf-8"))
    except UnicodeDecodeError:
        return False


def load_json(text: bytes) -> Any:
    """Whatever the scanner lets through: NaN, lone surrogates and numbers of any length too."""
    return json.loads(text.decode(), parse_int=lambda n: int(n) if len(n) < 300 else float(n))


def convert_json(text: bytes, convert: Callable[[Any], Any]) -> bytes:
    try:
        return msgspec.json.encode(convert(msgspec.json.decode(text)))
    except (msgspec.DecodeError, UnicodeError):
        return json.dumps(convert(load_json(text))).encode()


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
    """None unless the value is a number, or text that is plainly one."""
    if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        with suppress(ValueError):  # the pattern's idea of a space is wider than float's
            return float(value)  # type: ignore[arg-type]
    return None


class Labels(NamedTuple):
    """Classes, ids or categories. Each different one is decoded once."""

    texts: Sequence[str]
    codes: Ints  # each row's place in `texts`
    wrong: dict[int, object]  # by row, the values that cannot be one; their text is ""

    def by_row(self) -> Texts:
        return np.array(self.texts, object)[self.codes]


def labels(text: Bytes, spans: Ints, takes: Callable[[float], bool] = lambda _: True) -> Labels:
    """`takes` says which numbers with a point will do. NaN is a missing one."""
    spans, codes = scanner.distinct(text, spans)
    try:
        return Labels([*map(str, _plain_labels(scanner.gather(text, spans).data))], codes, {})
    except msgspec.DecodeError:
        values = load_spans(text, spans)
    usable = np.array([_is_label(value, takes) for value in values])
    texts = [id_text(value) if good else "" for value, good in zip(values, usable, strict=True)]
    rows = np.flatnonzero(~usable[codes]).tolist()
    return Labels(texts, codes, {row: values[codes[row]] for row in rows})


def times(text: Bytes, spans: Ints, order: DateOrder | None) -> Floats:
    """As `seconds`, which is called only where the times are not all of one usual form."""
    spans, codes = scanner.distinct(text, spans)
    with suppress(msgspec.DecodeError):
        counts = epoch_seconds(np.array(plain_numbers(scanner.gather(text, spans).data)))
        if counts is not None:
            return counts[codes]
    values = load_spans(text, spans)
    with suppress(TypeError, ValueError):
        moments = [*map(datetime.fromisoformat, values)]
        if all(map(attrgetter("tzinfo"), moments)):
            return np.array([*map(datetime.timestamp, moments)])[codes]
    return np.array([seconds(value, order) for value in values])[codes]


def _is_label(value: object, takes: Callable[[float], bool]) -> bool:
    if isinstance(value, str):
        intact = value.isascii() or not re.search("[\ud800-\udfff]", value)
        return intact and len(value) <= MAX_TEXT_LENGTH
    if isinstance(value, float):
        return takes(value) and not math.isinf(value)
    return isinstance(value, int)
