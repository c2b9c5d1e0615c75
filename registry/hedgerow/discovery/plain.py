"""Strict readers and writers of the values that JSON and TOML hold. Nothing is coerced with loss."""

import base64
import contextlib
import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

import hedgerow_core as core
from hedgerow.discovery.spelling import suggestion
from hedgerow_core import Array, HedgerowError, limits

# The element type of each array annotation; None is stored with the array.
ARRAYS: dict[Any, Any] = {
    core.Bools: np.bool_,
    core.Floats: np.float64,
    core.Singles: np.float32,
    core.Ints: np.int64,
    core.Indices: np.int32,
    core.Array: None,
    np.ndarray: None,
}
_DTYPES = {np.dtype(code).name for code in "?bhiqBHIQefd"}
_LISTED_BOOLEANS = 4096  # more are written as bits, as a split on many categories needs
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "nothing"}
SCALARS = frozenset(_WORDS)


def expected(what: str, value: object) -> HedgerowError:
    shown = "a table" if isinstance(value, Mapping) else "a list" if isinstance(value, list) else repr(value)[:60]
    return HedgerowError(f"expected {what}, got {shown}")


def read_scalar(value: Any, kind: Any) -> Any:
    """A value of a scalar type, or of a union of them."""
    kinds = get_args(kind) or (kind,)
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) in kinds:
        return value
    if not isinstance(value, bool):
        # JSON has no infinity, and YAML reads 1e-5 as text.
        if float in kinds and isinstance(value, Real | str):
            with contextlib.suppress(ValueError, OverflowError):
                return float(value)
        if int in kinds and (isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())):
            return int(value)
    raise expected(" or ".join(_WORDS[each] for each in kinds if each is not type(None)), value)


def write_scalar(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def read_literal(value: Any, kind: Any) -> Any:
    if not isinstance(value, str | int | None) or value not in get_args(kind):
        raise HedgerowError(f"unknown value {value!r:.60}; {suggestion(value, map(str, get_args(kind)))}")
    return value


def read_array(data: Any, kind: Any) -> Array:
    """From {dtype, shape, values}, or from nested lists as a person would write them."""
    if not isinstance(data, Mapping):
        given = np.asarray(data, np.float64 if ARRAYS[kind] in (None, np.float64, np.float32) else object)
        data = {"dtype": "float64", "shape": given.shape, "values": given.ravel().tolist()}
    if set(data) != {"dtype", "shape", "values"} or str(data["dtype"]) not in _DTYPES:
        raise HedgerowError("expected an array: its shape, its values, and a dtype for numbers")
    dtype, shape, values = np.dtype(ARRAYS[kind] or data["dtype"]), data["shape"], data["values"]
    # An empty array could claim any length for its other sides.
    if not isinstance(shape, list | tuple) or not all(type(n) is int and 0 <= n <= limits.SUM_VALUES for n in shape):
        raise expected("the lengths of an array's sides", shape)
    if dtype.kind == "b" and isinstance(values, str):
        bits = np.unpackbits(np.frombuffer(base64.b64decode(values, validate=True), np.uint8))
        return bits[: math.prod(shape)].view(np.bool_).reshape(shape)
    if dtype.kind != "f" and not (isinstance(values, list) and {int, bool}.issuperset(map(type, values))):
        raise HedgerowError("expected an array of whole numbers")
    with np.errstate(over="ignore"):
        return np.array(values, dtype).reshape(shape)


def write_array(array: Array) -> dict[str, Any]:
    if array.dtype.kind == "b" and array.size > _LISTED_BOOLEANS:
        return {
            "dtype": "bool",
            "shape": list(array.shape),
            "values": base64.b64encode(np.packbits(array).data).decode(),
        }
    values = array.ravel().tolist()
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        values = [write_scalar(value) for value in values]
    return {"dtype": array.dtype.name, "shape": list(array.shape), "values": values}
