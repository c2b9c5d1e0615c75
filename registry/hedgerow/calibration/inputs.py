"""Users' arrays, checked and encoded. Everything is read by position."""

from typing import Any

import numpy as np

from hedgerow.tables import encoding
from hedgerow.tables.cells import as_column
from hedgerow.tables.frame import Frame
from hedgerow_core import Column, Floats, HedgerowError


def numbers(values: Any, name: str) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and array.ndim == 1 and array.size and np.ndim(array[0]):
            array = np.stack(array.tolist())  # a column that holds a list in each cell
        if array.dtype.kind not in "biufO":
            raise TypeError(f"got {array.dtype}")
        return np.asarray(array, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise HedgerowError(f"{name} must be numbers, in rows of equal length: {error}") from None


def matrix(values: Any, name: str) -> Floats:
    """(N, W) numbers. A vector is one column."""
    array = numbers(values, name)
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise HedgerowError(f"{name} must have shape (N,) or (N, K), not {array.shape}")
    return array[:, None] if array.ndim == 1 else array


def probabilities(values: Any, classes: int | None = None) -> Floats:
    """(N, K). A single column is the second of two classes."""
    prob = matrix(values, "probabilities")
    if prob.shape[1] == 1 and classes in (None, 2):
        return np.hstack([1 - prob, prob])
    if classes not in (None, prob.shape[1]):
        raise HedgerowError(
            f"there are {classes} classes, so probabilities need shape (N, {classes}), not {np.shape(values)}"
        )
    return prob


def column(values: Any, name: str, rows: int) -> Frame:
    """One value of any type for each row."""
    cells = as_column(values, name)
    if len(cells) != rows:
        raise HedgerowError(
            f"{name} must have one value for each of the {rows:,} rows, but its length is {len(cells):,}"
        )
    return Frame({name: cells}, rows)


def finite(array: Floats, name: str) -> Floats:
    if not np.isfinite(array).all():
        raise HedgerowError(f"{name} holds {'NaN' if np.isnan(array).any() else 'an infinite value'}")
    return array


def target(values: Any, like: Column, rows: int) -> Floats:
    """Numbers, or positions among the classes."""
    frame = column(values, like.name, rows)
    cells, classes = frame.columns[like.name], like.categories
    if classes is None:
        return finite(numbers(cells, like.name), like.name)
    counted = isinstance(cells, np.ndarray) and cells.dtype.kind in "iu" and classes == tuple(range(len(classes)))
    if counted and rows and 0 <= cells.min() <= cells.max() < len(classes):
        return numbers(cells, like.name)
    return encoding.classes(frame, like)
