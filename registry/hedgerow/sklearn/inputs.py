"""scikit-learn's checks of X and y, and the part of a spec that follows from X's column types alone."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import assert_all_finite, check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from hedgerow.discovery.spelling import suggestion
from hedgerow_core import Array, HedgerowError


@contextmanager
def as_our_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise HedgerowError(str(error)) from None


def read_seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, Integral):
        return int(random_state or 0)
    with as_our_errors():
        return int(check_random_state(random_state).randint(2**31))


def read_targets(y: Any, classes: bool) -> Array:
    with as_our_errors():
        if y is None:
            raise ValueError("this estimator requires y to be passed, but the target y is None")
        targets: Array = column_or_1d(y, dtype=None if classes else np.float64, warn=True)
        if targets.dtype.kind == "f":
            assert_all_finite(targets, input_name="y")
            if classes:
                check_classification_targets(targets)
    return targets


def read_table(X: Any, numeric: bool) -> Any:
    """A data frame as it is, and anything else as a checked array."""
    if nw.dependencies.is_into_dataframe(X):
        return X
    array = np.array(X, object) if isinstance(X, list | tuple) and not numeric else X
    with as_our_errors():
        return check_array(array, dtype="numeric" if numeric else None, ensure_all_finite=False)


def describe_features(table: Any, names: Sequence[str], declared: Any, bounds: Any) -> dict[str, Any]:
    """The spec's `features`: what is declared or, failing that, the type of the column. No value is looked at."""
    given = _by_name(declared, names)
    ranges = _ranges(bounds, len(names))
    features = {}
    for at, (name, kind) in enumerate(zip(names, _kinds(table), strict=True)):
        entry = given.get(name, kind)
        if entry is None:
            raise HedgerowError(f"the column {name!r} holds neither numbers nor categories; convert it, or drop it")
        if ranges is not None and entry in ("number", "integer"):
            entry = {"min": ranges[0, at], "max": ranges[1, at], "integer": entry == "integer"}
        features[name] = entry
    return features


def _kinds(table: Any) -> list[str | None]:
    if isinstance(table, np.ndarray):
        return [{"b": "boolean", "i": "integer", "u": "integer"}.get(table.dtype.kind, "number")] * table.shape[1]
    return [_kind(dtype) for dtype in nw.from_native(table, eager_only=True).schema.dtypes()]


def _kind(dtype: nw.dtypes.DType) -> str | None:
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "number"
    if dtype == nw.Boolean:
        return "boolean"
    return "category" if dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object) else None


def _by_name(declared: Any, names: Sequence[str]) -> dict[str, Any]:
    if not isinstance(declared := declared or {}, Mapping):
        raise HedgerowError("features must be a dict from a column's name or position to what a spec would say of it")
    places: dict[Any, str] = {**dict(enumerate(names)), **{name: name for name in names}}
    for key in declared:
        if key not in places:
            raise HedgerowError(f"features: X has no column {key!r}; {suggestion(key, names)}")
    return {places[key]: entry for key, entry in declared.items()}


def _ranges(bounds: Any, count: int) -> Array | None:
    if bounds is None:
        return None
    try:
        low, high = bounds
        return np.array([np.broadcast_to(low, count), np.broadcast_to(high, count)], np.float64)
    except (TypeError, ValueError):
        raise HedgerowError(f"bounds must be (lowest, highest): two numbers, or two lists of {count}") from None
