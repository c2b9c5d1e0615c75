"""New arrays in kernels. numba compiles numpy's own functions anew for each type, a quarter of all compiling."""

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_DOUBLE = types.NumberClass(types.float64)


def _allocate(shape: Any, dtype: Any, cleared: bool) -> Any:
    """An array in C order, which starts where a cache line does."""
    sizes = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
    kind = types.Array(dtype.dtype, len(sizes), "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = cgutils.unpack_tuple(builder, arguments[0]) if isinstance(shape, types.BaseTuple) else arguments[:1]
        lengths = [context.cast(builder, value, size, types.intp) for value, size in zip(given, sizes, strict=True)]
        array, item = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
        strides = [cgutils.intp_t(context.get_abi_sizeof(item))]
        for length in reversed(lengths):
            strides.insert(0, builder.mul(strides[0], length))
        memory = context.nrt.meminfo_alloc_aligned(builder, strides[0], ir.IntType(32)(64))
        data = context.nrt.meminfo_data(builder, memory)
        if cleared:
            cgutils.memset(builder, data, strides[0], 0)
        data = builder.bitcast(data, item.as_pointer())
        context.populate_array(
            array, data=data, shape=lengths, strides=strides[1:], itemsize=strides[-1], meminfo=memory
        )
        return array._getvalue()

    return kind(shape, dtype), emit


def _empty(typing_context: Any, shape: Any, dtype: Any = _DOUBLE) -> Any:
    return _allocate(shape, dtype, cleared=False)


def _zeros(typing_context: Any, shape: Any, dtype: Any = _DOUBLE) -> Any:
    return _allocate(shape, dtype, cleared=True)


if TYPE_CHECKING:
    from numpy import empty, zeros
else:
    empty, zeros = intrinsic(_empty), intrinsic(_zeros)

__all__ = ["empty", "zeros"]
