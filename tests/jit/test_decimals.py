import math
import random

import numpy as np
import pytest

from streamred.jit.decimals import decimal
from streamred.jit.kernels import kernel


@kernel
def read(text, mark):
    return decimal(text, 1, mark)


def parse(text, mark="."):
    value, end = read(np.frombuffer(f" {text}\n".encode(), np.uint8), ord(mark))
    return value, end - 1


def test_a_decimal_is_rounded_as_by_python_or_else_left():
    rng = random.Random(1)
    for _ in range(5000):
        digits = "".join(rng.choices("00123456789", k=rng.randint(1, 24)))
        point = rng.randint(1, len(digits))
        text = f"{rng.choice(['', '-'])}{digits[:point]}.{digits[point:]}".rstrip(".")
        value, end = parse(text)
        assert end == len(text)
        assert value.hex() == float(text).hex() or (len(digits) > 15 and math.isnan(value))


@pytest.mark.parametrize(
    ("text", "end"), [("", 0), ("-", 0), (".5", 0), ("+1", 0), ("1.", 1), ("1.5.2", 3), ("1e5", 1)]
)
def test_where_it_ends(text, end):
    assert parse(text)[1] == end


def test_another_mark():
    assert (parse("-1,25", ","), parse("1.25", ",")) == ((-1.25, 5), (1, 1))
