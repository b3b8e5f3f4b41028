"""Compiling a function with Numba."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import carray, njit, types
from numba.extending import intrinsic

CACHE_LINE = 64  # bytes
AHEAD = 12  # turns of a loop, which take about as long as a fetch from memory


def compiled(**options: Any) -> Callable[[Any], Any]:
    """The result is kept on disk, unless this account has nowhere to keep it."""
    # Numba's cache outlives an upgrade, and checks only a kernel's own file, not what it calls. It is kept by the
    # kernel's name, so each install, which writes this file anew, gives other names.
    installed = Path(__file__).stat().st_mtime_ns

    def decorate(function: Any) -> Any:
        function.__qualname__ += f"_{installed:x}"
        try:
            return njit(cache=True, error_model="numpy", **options)(function)
        except RuntimeError:
            return njit(error_model="numpy", **options)(function)

    return decorate


def inlined(function: Any) -> Any:
    """For a kernel's helpers. A real call would count references to each array that it is given."""
    return njit(forceinline=True, error_model="numpy")(function)


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """In a kernel, `prefetch(array, at)` starts to fetch array[at] from memory, and does not wait for it.

    Random places in a large table otherwise cost a hundred nanoseconds each. Any place is safe, since nothing is read.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        item = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        size = context.get_abi_sizeof(item.type.pointee)
        for offset in [*range(0, size, CACHE_LINE), size - 1] if size > 8 else [0]:
            address = builder.gep(builder.bitcast(item, byte), [word(offset)])
            builder.call(hint, [address, word(0), word(3), word(1)])  # to read, into every cache, as data

    return types.void(array, types.int64), emit


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())

    return types.voidptr(address), emit


@inlined
def borrowed(argument: Any) -> Any:
    """A kernel's contiguous array, as one whose references are not counted. It must not be returned.

    Numba otherwise counts them, with a locked instruction, around each helper that has several ways out.
    """
    return carray(_pointer(argument.ctypes.data), argument.shape, argument.dtype)
