import math
import random
from decimal import Decimal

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


def test_floats_written_in_full_are_read():
    values = np.random.default_rng(1).lognormal(3, 1.5, 5000).clip(0.1).tolist()
    assert [parse(repr(value))[0] for value in values] == values


def test_numbers_close_to_a_tie_or_a_power_of_two():
    rng, read_count = random.Random(1), 0
    for _ in range(3000):
        near = 2.0 ** rng.randint(-3, 62) * rng.choice([1, rng.uniform(1, 2)])
        exact = Decimal(near) + Decimal(math.ulp(near)) * rng.randint(-20, 20) / 4
        text = f"{exact:.20f}"[: rng.randint(17, 20)].rstrip(".")
        if not math.isnan(value := parse(text)[0]):
            read_count += 1
            assert value == float(text), text
    assert read_count > 1500
