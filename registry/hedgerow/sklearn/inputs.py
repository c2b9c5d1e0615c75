"""scikit-learn's checks of X, y and sample weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import assert_all_finite, check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from hedgerow_core import Array, Floats, HedgerowError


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


def read_weights(sample_weight: Any, rows: int) -> Floats:
    try:
        weights: Floats = check_array(sample_weight, ensure_2d=False, dtype=np.float64)
    except (TypeError, ValueError):
        raise HedgerowError("sample_weight must be a finite number for each row; ids go in user=...") from None
    if weights.shape != (rows,):
        raise HedgerowError(f"sample_weight must have shape {(rows,)}, not {weights.shape}")
    if (weights < 0).any() or not weights.any():
        raise HedgerowError("sample_weight must have no negative weight, and one above zero")
    return weights


def read_table(X: Any, numeric: bool) -> Any:
    """A data frame as it is, and anything else as a checked array. A list's type does not follow its values."""
    if nw.dependencies.is_into_dataframe(X):
        return X
    dtype: Any = "numeric" if numeric else None
    if isinstance(X, list | tuple):
        dtype = np.float64 if numeric else object
    with as_our_errors():
        return check_array(X, dtype=dtype, ensure_all_finite=False)
