"""Users' arrays, checked and encoded. Everything is read by position."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow_core import Array, Floats, HedgerowError, Ints, Label


def numbers(values: Any, name: str) -> Floats:
    try:
        array = np.asarray(values)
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
    if prob.shape[1] == 1 and classes != 1:
        prob = np.hstack([1 - prob, prob])
    if classes not in (None, prob.shape[1]):
        raise HedgerowError(f"probabilities have {prob.shape[1]} columns, but there are {classes} classes")
    return prob


def column(values: Any, name: str, rows: int) -> Array:
    """One value of any type for each row."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise HedgerowError(f"{name} must be one value for each row") from None
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.asarray(values, object)  # numpy would turn the numbers of a mixed list into text
    if array.shape not in ((rows,), (rows, 1)):
        raise HedgerowError(f"{name} must have one value for each of the {rows:,} rows, but has shape {array.shape}")
    return array.reshape(rows)


def finite(array: Floats, name: str) -> Floats:
    if not np.isfinite(array).all():
        raise HedgerowError(f"{name} holds {'NaN' if np.isnan(array).any() else 'an infinite value'}")
    return array


def distinct(values: Array, name: str) -> tuple[list[Any], Ints]:
    """The labels that occur, and each row's place among them. A missing one is None."""
    if values.dtype.kind in "iu" and len(values) and 0 <= values.min() <= values.max() < 4 * len(values):
        held = np.bincount(values.astype(np.int64, copy=False)) > 0
        return np.flatnonzero(held).tolist(), (np.cumsum(held) - 1)[values]
    if values.dtype.kind in "biuf":
        unique, codes = np.unique(values, return_inverse=True)
        return [_plain(label) for label in unique.tolist()], codes
    places: dict[Any, int] = {}
    try:
        codes = np.array([places.setdefault(label, len(places)) for label in values.tolist()], np.int64)
    except TypeError:
        raise HedgerowError(f"{name} must be text or numbers") from None
    return [_plain(label) for label in places], codes


def positions(values: Array, known: Sequence[Label], name: str, strict: bool) -> Floats:
    """Each label's position among the known ones. Any other is NaN or, if `strict`, an error."""
    labels, codes = distinct(values, name)
    place = {label: float(position) for position, label in enumerate(known)}
    if strict and (unknown := [label for label in labels if label not in place]):
        if unknown[0] is None:
            raise HedgerowError(f"{name} holds a missing value or NaN")
        listed = ", ".join(f"{label!r:.30}" for label in known[:8]) + ", ..." * (len(known) > 8)
        raise HedgerowError(f"{name} holds the unknown label {unknown[0]!r:.60}; `classes` has {listed}")
    return np.array([place.get(label, np.nan) for label in labels], np.float64)[codes]


def identities(values: Array, name: str) -> Array:
    """A uint64 for each row, which depends on its label alone."""
    if values.dtype.kind in "iu":
        return values.astype(np.uint64)
    labels, codes = distinct(values, name)
    if None in labels:
        raise HedgerowError(f"{name} holds a missing value or NaN")
    return np.array([_identity(label) for label in labels], np.uint64)[codes]


def _identity(label: Label) -> int:
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        return int(label) % 2**64
    return int.from_bytes(hashlib.blake2b(repr(label).encode(), digest_size=8).digest())


def _plain(label: Any) -> Label | None:
    label = label.item() if isinstance(label, np.generic) else label
    if label is None or type(label).__name__ in ("NAType", "NaTType") or label != label:
        return None
    return label if isinstance(label, str | int | float) else str(label)
