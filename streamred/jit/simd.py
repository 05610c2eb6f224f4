"""Vector operations that numba does not find by itself.

Each is a plain function that says what it does, and runs as it stands under NUMBA_DISABLE_JIT.
Kernels get the portable LLVM above it instead. `at` is an offset into the flattened array.
"""

from collections.abc import Callable
from functools import reduce
from inspect import signature
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from streamred.jit.kernels import Function
from streamred.model.arrays import Bytes

WORDS = 8
BITS = 64 * WORDS  # in a set
LANES = 16  # keys in a line
LEVELS = 16  # bins for each lane, and so lines of bin edges

Words = NDArray[np.uint64]
Keys = NDArray[np.int32]

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _Vector(types.Type):
    """A value that stays in registers."""

    def __init__(self, llvm: Any) -> None:
        self.llvm = llvm
        super().__init__(str(llvm))


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
_SET, _LINE = _Vector(ir.VectorType(_I64, WORDS)), _Vector(ir.VectorType(_I32, LANES))
_EDGES = _Vector(ir.ArrayType(_LINE.llvm, LEVELS))


def _lowered(result: Any, emit: Callable[..., Any]) -> Callable[[Function], Function]:
    """Compile the function as `emit(builder, *arguments)`, with each array as its address."""

    def register(function: Function) -> Function:
        def typer(*_: Any) -> Any:
            return result

        def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
            def plain(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Array):
                    return context.make_array(kind)(context, builder, value).data
                if isinstance(kind, _Vector):
                    return value
                return context.cast(builder, value, kind, types.int64)

            emitted = emit(builder, *map(plain, call.args, values))
            return context.get_dummy_value() if result == types.none else emitted

        typer.pysig = signature(function)  # type: ignore[attr-defined]
        type_callable(function)(lambda _: typer)
        lower_builtin(function, types.VarArg(types.Any))(lower)
        return function

    return register


def _loader(vector: Any) -> Callable[..., Any]:
    def emit(b: Any, array: Any, at: Any) -> Any:
        return b.load(b.bitcast(b.gep(array, [at]), vector.as_pointer()), align=4, typ=vector)

    return emit


def _store(b: Any, array: Any, at: Any, value: Any) -> None:
    b.store(value, b.bitcast(b.gep(array, [at]), value.type.as_pointer()), align=4)


def _pick(b: Any, vector: Any, lanes: list[int]) -> Any:
    return b.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(lanes))


def _line(value: int) -> Any:
    return _LINE.llvm([value] * LANES)


@_lowered(types.none, _store)
def store(array: NDArray[Any], at: int, vector: NDArray[Any]) -> None:
    array.ravel()[at : at + len(vector)] = vector


def _prefetch(b: Any, array: Any, at: Any) -> None:
    address = b.bitcast(b.gep(array, [at]), ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = b.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    b.call(function, [address, _I32(0), _I32(3), _I32(1)])


@_lowered(types.none, _prefetch)
def prefetch(array: NDArray[Any], at: int) -> None:
    """A hint that this place will be read soon."""


def _copy_bytes(b: Any, target: Any, place: Any, source: Any, first: Any, size: Any) -> None:
    cgutils.raw_memcpy(b, b.gep(target, [place]), b.gep(source, [first]), size, 1)


@_lowered(types.none, _copy_bytes)
def copy_bytes(target: Bytes, place: int, source: Bytes, first: int, size: int) -> None:
    target[place : place + size] = source[first : first + size]


# Sets


@_lowered(_SET, _loader(_SET.llvm))
def load_set(words: Words, at: int) -> Words:
    return words.ravel()[at : at + WORDS].copy()


@_lowered(_SET, lambda b, first, second: b.and_(first, second))
def both(first: Words, second: Words) -> Words:
    return first & second


@_lowered(_SET, lambda b, first, second: b.and_(first, b.xor(second, _SET.llvm([-1] * WORDS))))
def without(first: Words, second: Words) -> Words:
    return first & ~second


def _bits_before(b: Any, end: Any) -> Any:
    words = _SET.llvm
    repeated = _pick(b, b.insert_element(words(None), end, _I32(0)), [0] * WORDS)
    shifts = b.sub(repeated, words([64 * word for word in range(WORDS)]))
    partial = b.select(b.icmp_signed("<", shifts, words(None)), words(None), shifts)
    beyond = b.icmp_signed(">", shifts, words([63] * WORDS))
    ones = words([-1] * WORDS)
    return b.select(beyond, ones, b.xor(b.shl(ones, partial), ones))


@_lowered(_SET, _bits_before)
def bits_before(end: int) -> Words:
    return np.packbits(np.arange(BITS) < end, bitorder="little").view(np.uint64)


def _any_set(b: Any, bits: Any) -> Any:
    words = b.bitcast(b.icmp_unsigned("!=", bits, bits.type(None)), ir.IntType(WORDS))
    return b.icmp_unsigned("!=", words, words.type(0))


@_lowered(types.boolean, _any_set)
def any_set(bits: Words) -> bool:
    return bool(bits.any())


@_lowered(types.int64, lambda b, word: b.cttz(word, ir.IntType(1)(0)))
def lowest_bit(word: np.uint64) -> int:
    return (int(word) & -int(word)).bit_length() - 1


@_lowered(types.int64, lambda b, word: b.ctpop(word))
def bit_count(word: np.uint64) -> int:
    return int(word).bit_count()


def _which(relation: str) -> Callable[..., Any]:
    def emit(b: Any, keys: Any, at: Any, key: Any) -> Any:
        vector = ir.VectorType(_I32, 64)
        repeated = _pick(b, b.insert_element(vector(None), b.trunc(key, _I32), _I32(0)), [0] * 64)
        return b.bitcast(b.icmp_signed(relation, _loader(vector)(b, keys, at), repeated), _I64)

    return emit


def _word(holds: NDArray[np.bool_]) -> np.uint64:
    return np.uint64(int.from_bytes(np.packbits(holds, bitorder="little").tobytes(), "little"))


@_lowered(types.uint64, _which("<"))
def which_below(keys: Keys, at: int, key: int) -> np.uint64:
    """A bit for each of 64 keys."""
    return _word(keys.ravel()[at : at + 64] < key)


@_lowered(types.uint64, _which("!="))
def which_differ(keys: Keys, at: int, key: int) -> np.uint64:
    """A bit for each of 64 keys."""
    return _word(keys.ravel()[at : at + 64] != key)


def _sums_below(b: Any, block: Any, own: Any, place: Any, bound: Any) -> Any:
    vector = ir.VectorType(_I32, 64)

    def repeated(key: Any) -> Any:
        return _pick(b, b.insert_element(vector(None), key, _I32(0)), [0] * 64)

    def sums(lane: int) -> Any:
        opposite = _loader(_I32)(b, own, b.add(place, _I64((lane ^ 1) * 64)))
        return b.add(_loader(vector)(b, block, _I64(lane * 64)), repeated(opposite))

    highest = reduce(lambda x, y: b.select(b.icmp_signed(">", x, y), x, y), map(sums, range(4)))
    return b.bitcast(b.icmp_signed("<", highest, repeated(b.trunc(bound, _I32))), _I64)


@_lowered(types.uint64, _sums_below)
def sums_below(block: Keys, own: Keys, place: int | np.uint64, bound: int) -> np.uint64:
    """For which values of `block` every sum with `own`'s at `place` is below the bound.

    Both are (4 lanes, 64 values), and a lane is added to the other of its pair. It is
    twice as fast as a comparison for each lane.
    """
    return _word((block + own[np.arange(4) ^ 1, place, None]).max(axis=0) < bound)


# Lines


@_lowered(_LINE, _loader(_LINE.llvm))
def load_line(keys: Keys, at: int) -> Keys:
    return keys.ravel()[at : at + LANES].copy()


@_lowered(_LINE, lambda b, x, y: b.select(b.icmp_signed("<", x, y), x, y))
def least(first: Keys, second: Keys) -> Keys:
    return np.minimum(first, second)


@_lowered(_LINE, lambda b, x, y: b.select(b.icmp_signed(">", x, y), x, y))
def greatest(first: Keys, second: Keys) -> Keys:
    return np.maximum(first, second)


@_lowered(_LINE, lambda b, line: b.xor(_pick(b, line, [n ^ 1 for n in range(LANES)]), _line(-1)))
def mirrored(line: Keys) -> Keys:
    """In each lane, the complement of its pair's other key."""
    return ~line.reshape(-1, 2)[:, ::-1].ravel()


@_lowered(_EDGES, _loader(_EDGES.llvm))
def load_edges(keys: Keys, at: int) -> Keys:
    return keys.ravel()[at : at + LEVELS * LANES].reshape(LEVELS, LANES)


def _digitize(b: Any, edges: Any, line: Any) -> Any:
    """A binary search in all lanes at once."""
    candidates = [b.extract_value(edges, n) for n in range(LEVELS - 1)]
    offsets = _LINE.llvm([lane * LEVELS * WORDS for lane in range(LANES)])
    while candidates:
        half = len(candidates) // 2
        passed = b.icmp_signed("<=", candidates[half], line)
        offsets = b.select(passed, b.add(offsets, _line((half + 1) * WORDS)), offsets)
        candidates = [
            b.select(passed, candidates[half + 1 + n], candidates[n]) for n in range(half)
        ]
    return offsets


@_lowered(_LINE, _digitize)
def digitize(edges: Keys, line: Keys) -> Keys:
    """Each lane's bin: the number of its edges, which ascend, up to its key. The last is open.

    Returns where [lane, count] starts in an array of (LANES, LEVELS, WORDS).
    """
    counts = (edges[:-1] <= line).sum(axis=0)
    return np.asarray((np.arange(LANES) * LEVELS + counts) * WORDS, np.int32)
