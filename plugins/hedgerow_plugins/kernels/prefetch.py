"""A hint that memory will soon be read. numba has no function for it, but LLVM does."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _prefetch(typing_context: Any, array: Any, position: Any) -> Any:
    """prefetch(array, position), with the position counted in memory order. Any position is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte_pointer = ir.IntType(8).as_pointer()
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), byte_pointer)
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [byte_pointer, word, word, word])
        read, keep, of_data = word(0), word(3), word(1)
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape), [address, read, keep, of_data]
        )
        return context.get_dummy_value()

    return types.void(array, position), emit


prefetch: Any = intrinsic(_prefetch)
