"""Vector operations that numba does not find by itself.

Each is a plain function that says what it does, and runs as it stands under NUMBA_DISABLE_JIT.
Kernels get the portable LLVM above it instead. `at` is an offset into the flattened array.
"""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from streamred.engine.compile import Function

WORDS = 8
BITS = 64 * WORDS
LANES = 16

Words = NDArray[np.uint64]
Keys = NDArray[np.int32]

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_BITSET = ir.VectorType(_I64, WORDS)


class _BitsetType(types.Type):  # type: ignore[misc]
    """BITS bits that stay in registers."""


_bitset = _BitsetType("Bitset")
register_model(_BitsetType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BITSET))


def _lowered(result: Any, emit: Callable[..., Any]) -> Callable[[Function], Function]:
    """Compile the function as `emit(builder, *arguments)`, with each array as its address."""

    def register(function: Function) -> Function:
        def typer(*_: Any) -> Any:
            return result

        def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
            def plain(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Array):
                    return context.make_array(kind)(context, builder, value).data
                return value if kind == _bitset else context.cast(builder, value, kind, types.int64)

            emitted = emit(builder, *map(plain, call.args, values))
            return context.get_dummy_value() if result == types.none else emitted

        typer.pysig = signature(function)  # type: ignore[attr-defined]
        type_callable(function)(lambda _: typer)
        lower_builtin(function, types.VarArg(types.Any))(lower)
        return function

    return register


def _address(builder: Any, array: Any, at: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(array, [at]), vector.as_pointer())


def _load(builder: Any, array: Any, at: Any, vector: Any = _BITSET) -> Any:
    return builder.load(_address(builder, array, at, vector), align=4, typ=vector)


def _compare(builder: Any, relation: str, lanes: int, keys: Any, at: Any, key: Any) -> Any:
    vector = ir.VectorType(_I32, lanes)
    first = builder.insert_element(vector(None), builder.trunc(key, _I32), _I32(0))
    repeated = builder.shuffle_vector(first, first, vector(None))
    holds = builder.icmp_signed(relation, _load(builder, keys, at, vector), repeated)
    return builder.bitcast(holds, ir.IntType(lanes))


def _word(holds: NDArray[np.bool_]) -> np.uint64:
    return np.uint64(int.from_bytes(np.packbits(holds, bitorder="little").tobytes(), "little"))


@_lowered(_bitset, _load)
def load(words: Words, at: int) -> Words:
    return words.ravel()[at : at + WORDS].copy()


@_lowered(types.none, lambda b, words, at, bits: b.store(bits, _address(b, words, at, _BITSET), 8))
def store(words: Words, at: int, bits: Words) -> None:
    words.ravel()[at : at + WORDS] = bits


@_lowered(_bitset, lambda b, first, second: b.and_(first, second))
def both(first: Words, second: Words) -> Words:
    return first & second


def _any_set(builder: Any, bits: Any) -> Any:
    words = builder.bitcast(builder.icmp_unsigned("!=", bits, _BITSET(None)), ir.IntType(WORDS))
    return builder.icmp_unsigned("!=", words, words.type(0))


@_lowered(types.boolean, _any_set)
def any_set(bits: Words) -> bool:
    return bool(bits.any())


@_lowered(types.int64, lambda b, *rest: b.ctpop(b.zext(_compare(b, ">=", LANES, *rest), _I64)))
def count_at_least(keys: Keys, at: int, key: int) -> int:
    """How many of LANES keys are `key` or more."""
    return int((keys.ravel()[at : at + LANES] >= key).sum())


@_lowered(types.uint64, lambda b, *rest: _compare(b, "<", 64, *rest))
def which_below(keys: Keys, at: int, key: int) -> np.uint64:
    """A bit for each of 64 keys."""
    return _word(keys.ravel()[at : at + 64] < key)


@_lowered(types.uint64, lambda b, *rest: _compare(b, "!=", 64, *rest))
def which_differ(keys: Keys, at: int, key: int) -> np.uint64:
    """A bit for each of 64 keys."""
    return _word(keys.ravel()[at : at + 64] != key)


@_lowered(types.int64, lambda b, word: b.cttz(word, ir.IntType(1)(1)))
def lowest_bit(word: np.uint64) -> int:
    return (int(word) & -int(word)).bit_length() - 1
