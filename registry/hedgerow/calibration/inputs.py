"""Users' arrays, checked and encoded. They are read by position, but for columns that are named for classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.tables import encoding
from hedgerow.tables.cells import as_column
from hedgerow.tables.frame import Frame
from hedgerow.tables.names import listed
from hedgerow_core import Column, Floats, HedgerowError, Label


def _detached(values: Any) -> Any:
    """A torch tensor as an array. NumPy cannot read one that has a gradient, is on a GPU or is in bfloat16."""
    if not hasattr(type(values), "detach"):
        return values
    tensor = values.detach().cpu()
    return np.asarray(tensor.double() if "float" in str(tensor.dtype) else tensor)


def numbers(values: Any, name: str) -> Floats:
    try:
        array = np.asarray(_detached(values))
        if array.dtype.kind == "O" and array.ndim == 1 and array.size and np.ndim(array[0]):
            array = np.stack(array.tolist())  # a column that holds a list in each cell
        if array.dtype.kind not in "biufO" and array.dtype.name != "bfloat16":
            raise TypeError(f"got {array.dtype}")
        return np.asarray(array, np.float64, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise HedgerowError(f"{name} must be numbers, in rows of equal length: {error}") from None


def matrix(values: Any, name: str) -> Floats:
    """(N, W) numbers. A vector is one column."""
    array = numbers(values, name)
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise HedgerowError(f"{name} must have shape (N,) or (N, K), not {array.shape}")
    return array[:, None] if array.ndim == 1 else array


def probabilities(values: Any, classes: Sequence[Label] | None = None, name: str = "probabilities") -> Floats:
    """(N, K) in the order of the classes, by default 0..K-1. A single column is the second of two, unless named."""
    prob, header = matrix(values, name), column_names(values)
    classes = range(max(prob.shape[1], 2)) if classes is None else classes
    if prob.shape[1] == 1 and len(classes) == 2:
        # A lone "output_0" or 0 is only a number, so here no other prefix names a class.
        first = header in ([str(classes[0])], [f"probability_{classes[0]}"])
        return np.hstack([prob, 1 - prob] if first else [1 - prob, prob])
    if len(classes) != prob.shape[1]:
        count = len(classes)
        raise HedgerowError(f"there are {count} classes, so {name} need shape (N, {count}), not {np.shape(values)}")
    return prob if header is None else np.ascontiguousarray(prob[:, _order(header, classes, name)])


def column(values: Any, name: str, rows: int) -> Frame:
    """One value of any type for each row."""
    cells = as_column(_detached(values), name)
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


def is_matrix(values: Any) -> bool:
    """Whether there are several values for each row."""
    if isinstance(values, list | tuple):
        return bool(values) and np.ndim(values[0]) == 1 and len(values[0]) > 1
    return np.ndim(values) == 2 and np.shape(values)[1] > 1


def thresholds(values: Any, rows: int) -> Floats:
    """(N,), from one threshold or one for each row."""
    limits = numbers(values, "issued").ravel()
    if len(limits) not in (1, rows) or np.isnan(limits).any():
        raise HedgerowError(f"issued must be one threshold, or one for each of the {rows:,} rows, and not NaN")
    return np.broadcast_to(limits, rows)


def labels(values: Any, classes: Sequence[Label], rows: int) -> Floats:
    """(N, K) zeros and ones: each row's labels."""
    marks = probabilities(values, classes, "labels")
    if len(marks) != rows or not ((marks == 0) | (marks == 1)).all():
        raise HedgerowError(f"labels must be 0 or 1, with a row for each of the {rows:,} rows")
    return marks


def column_names(values: Any) -> list[Any] | None:
    """A data frame's column names."""
    if isinstance(values, np.ndarray | list | tuple):
        return None
    import narwhals as nw

    frame = nw.from_native(values, pass_through=True, eager_only=True)
    return list(frame.columns) if isinstance(frame, nw.DataFrame) else None


def _place(column: Any, classes: Sequence[Label]) -> int | None:
    """The class that a column is named for: as it is, or after a prefix such as "probability_"."""
    text = str(column)
    exact = [k for k, label in enumerate(classes) if label == column or str(label) == text]
    ending = sorted((-len(str(label)), k) for k, label in enumerate(classes) if text.endswith(f"_{label}"))
    return exact[0] if exact else ending[0][1] if ending else None


def _order(header: list[Any], classes: Sequence[Label], name: str) -> list[int]:
    """The column of each class."""
    positions = list(range(len(classes)))
    if [*map(str, header)] == [*map(str, classes)]:
        return positions
    places = [_place(column, classes) for column in header]
    complete = {*places} == {*positions}
    if all(place in (None, at) for at, place in enumerate(places)):
        return positions
    # Numbered columns may be names, or only what a data frame calls columns that have none.
    numbered = header == positions or [str(column) for column in header] == [f"column_{k}" for k in positions]
    if complete and not numbered:
        return [places.index(k) for k in positions]
    if not complete and (numbered or not any(str(column) in map(str, classes) for column in header)):
        return positions
    raise HedgerowError(
        f"the columns of {name} are {listed(header)}, and the classes {listed(classes)}; "
        "name each column for its class, or pass an array in the order of the classes"
    )
