"""Vectors of 64 bytes for kernels. numba vectorises long loops by itself, but keeps no short row in a register.

The width is the same on every processor, and so is every result. Positions count in memory order, and are not checked.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_jitable, register_model

from hedgerow_core import Array, Floats

_BYTES = 64
DOUBLES, SINGLES, BINS = 8, 16, 256  # in a vector. One of bins, or other integers, takes several registers


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, BINS if isinstance(dtype, types.Integer) else 8 * _BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def aligned(*shape: int) -> Floats:
    """Zeros that start where a cache line does. A vector that lies across two lines takes twice as long."""
    room: Array = np.zeros(math.prod(shape) + DOUBLES)
    return room[-room.ctypes.data % _BYTES // room.itemsize :][: math.prod(shape)].reshape(shape)


def padded(table: Array) -> Floats:
    """An aligned copy with zeros after each row, up to a whole number of vectors."""
    wider = aligned(len(table), -(-table.shape[1] // DOUBLES) * DOUBLES)
    wider[:, : table.shape[1]] = table
    return wider


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), context.get_value_type(_Vector(array.dtype)).as_pointer())


def _load(typing_context: Any, array: Any, position: Any) -> Any:
    """load(array, position)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments), align=1)

    return _Vector(array.dtype)(array, position), emit


def _store(typing_context: Any, array: Any, position: Any, vector: Any) -> Any:
    """store(array, position, vector)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, arguments), align=1)
        return context.get_dummy_value()

    return types.void(array, position, _Vector(array.dtype)), emit


def _splat(typing_context: Any, number: Any) -> Any:
    """splat(number): a vector that holds it throughout."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, index = context.get_value_type(signature.return_type), ir.IntType(32)
        first = builder.insert_element(vector(None), arguments[0], index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, vector.count)(None))

    return _Vector(number)(number), emit


def _add(typing_context: Any, first: Any, second: Any) -> Any:
    """add(a, b)."""
    return first(first, first), lambda context, builder, signature, arguments: builder.fadd(*arguments)


def _multiply_add(typing_context: Any, first: Any, second: Any, third: Any) -> Any:
    """multiply_add(a, b, c): a times b, plus c, rounded once."""
    return first(first, first, first), lambda context, builder, signature, arguments: _fused(builder, arguments)


def _replace_where(
    typing_context: Any, entries: Any, new: Any, tags: Any, tag: Any, keys: Any, low: Any, span: Any
) -> Any:
    """replace_where(entries, new, tags, tag, keys, low, span): where tags == tag and low <= keys <= low + span."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries, new, tags, tag, keys, low, span = arguments
        within = builder.icmp_unsigned("<=", builder.sub(keys, low), span)
        return builder.select(builder.and_(within, builder.icmp_unsigned("==", tags, tag)), new, entries)

    return entries(entries, entries, tags, tags, keys, keys, keys), emit


def _transpose_square(
    typing_context: Any, source: Any, start: Any, step: Any, target: Any, place: Any, stride: Any
) -> Any:
    """transpose_square(source, start, step, target, place, stride): as many vectors as each has entries."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def addresses(array: Any, data: Any, first: Any, apart: Any) -> list[Any]:
            positions = (builder.add(first, builder.mul(apart, apart.type(k))) for k in range(count))
            return [_address(context, builder, array, (data, position)) for position in positions]

        count = _Vector(source.dtype).count
        zipped = [k // 2 + k % 2 * count for k in range(2 * count)]
        halves = [ir.VectorType(ir.IntType(32), count)(half) for half in (zipped[:count], zipped[count:])]
        rows = [builder.load(address, align=1) for address in addresses(source, *arguments[:3])]
        for _ in range(count.bit_length() - 1):
            pairs = zip(rows[: count // 2], rows[count // 2 :], strict=True)
            rows = [builder.shuffle_vector(a, b, half) for a, b in pairs for half in halves]
        for row, address in zip(rows, addresses(target, *arguments[3:]), strict=True):
            builder.store(row, address, align=1)
        return context.get_dummy_value()

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit


def _fused(builder: Any, terms: Any) -> Any:
    vector = terms[0].type
    name, shape = f"llvm.fma.v{vector.count}{vector.element.intrinsic_name}", ir.FunctionType(vector, [vector] * 3)
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, shape, name), terms)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", second, first), second, first)


def _maximum(typing_context: Any, first: Any, second: Any) -> Any:
    """maximum(a, b). Where b is NaN, a stays."""
    return first(first, first), lambda context, builder, signature, arguments: _larger(builder, *arguments)


def _reduced(vector: Any, join: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms = [builder.extract_element(arguments[0], ir.IntType(32)(k)) for k in range(vector.count)]
        while len(terms) > 1:
            terms = [join(builder, a, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
        return terms[0]

    return vector.dtype(vector), emit


def _total(typing_context: Any, vector: Any) -> Any:
    """total(vector): the sum of its entries, in pairs."""
    return _reduced(vector, ir.IRBuilder.fadd)


def _highest(typing_context: Any, vector: Any) -> Any:
    """highest(vector): the largest of its entries."""
    return _reduced(vector, _larger)


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
splat: Any = intrinsic(_splat)
add: Any = intrinsic(_add)
multiply_add: Any = intrinsic(_multiply_add)
replace_where: Any = intrinsic(_replace_where)
transpose_square: Any = intrinsic(_transpose_square)
maximum: Any = intrinsic(_maximum)
highest: Any = intrinsic(_highest)
total: Any = intrinsic(_total)


@register_jitable  # type: ignore[untyped-decorator]
def four(array: Any, position: int, step: int) -> Any:
    """Four vectors that lie `step` apart."""
    return (
        load(array, position),
        load(array, position + step),
        load(array, position + 2 * step),
        load(array, position + 3 * step),
    )


def _outer_add(typing_context: Any, firsts: Any, seconds: Any, block: Any) -> Any:
    """outer_add(a, b, block): to each block[j][k], a[j] times b[k] is added. Such a block stays in the registers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, sums = arguments
        for j, k in itertools.product(range(len(firsts)), range(len(seconds))):
            terms = builder.extract_value(a, j), builder.extract_value(b, k), builder.extract_value(sums, [j, k])
            sums = builder.insert_value(sums, _fused(builder, terms), [j, k])
        return sums

    return block(firsts, seconds, block), emit


outer_add: Any = intrinsic(_outer_add)
