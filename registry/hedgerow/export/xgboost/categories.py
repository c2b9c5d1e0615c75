"""The names of categories, which XGBoost keeps from 3.1 on so that it can match a frame's categories by value.

XGBoost 3.2 has two faults here. It takes an unknown category for the next known one in sorted order. And it measures
a pandas category in characters but cuts it in bytes, which garbles all of a column's names if one is not ASCII.
"""

import warnings
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from hedgerow_core import Column, HedgerowError, HedgerowWarning, Label

_INT64 = 15  # XGBoost's tag for this kind of array
_LOWEST_BYTE, _HIGHEST_BYTE = -128, 127  # XGBoost stores and compares text as signed bytes


def write_categories(features: Sequence[Column]) -> dict[str, Any]:
    """Each feature's labels, and then a placeholder that sorts just before each label and one that sorts last.

    An unknown category is then taken for a placeholder, whose code goes the way of missing values in every tree.
    """
    if not any(column.categories for column in features):
        return {"enc": [], "feature_segments": [], "sorted_idx": []}
    encodings, segments, order = [], [0], []
    for column in features:
        keys: list[Any] = list(column.categories or ())
        if keys and all(type(label) is int and abs(label) < 2**63 for label in keys):
            keys = list(dict.fromkeys([*keys, *(key - 1 for key in keys), 2**63 - 1]))
            encodings.append({"type": _INT64, "values": keys})
        else:
            keys = _text_keys(column) if keys else []
            offsets = [0, *accumulate(map(len, keys))] if keys else []
            encodings.append({"offsets": offsets, "values": [byte for key in keys for byte in key]})
        order += sorted(range(len(keys)), key=keys.__getitem__)
        segments.append(len(order))
    return {"enc": encodings, "feature_segments": segments, "sorted_idx": order}


def _text_keys(column: Column) -> list[tuple[int, ...]]:
    """XGBoost knows whole numbers and text, so other labels are written as text."""
    texts = [str(label) for label in column.categories or ()]
    if not "".join(texts).isascii():
        message = (
            f"the categories of {column.name!r} are not all ASCII, and XGBoost 3.2 misreads those in a pandas frame; "
            "give it a polars frame with Enum columns, or an array of codes"
        )
        warnings.warn(message, HedgerowWarning, stacklevel=2)
    keys = [tuple(np.frombuffer(text.encode(), np.int8).tolist()) for text in texts]
    before = [key[:-1] if key[-1] == _LOWEST_BYTE else (*key[:-1], key[-1] - 1, _HIGHEST_BYTE) for key in keys]
    return list(dict.fromkeys([*keys, *before, (_HIGHEST_BYTE,) * 2]))


def count_categories(encoding: Mapping[str, Any]) -> int:
    return max(len(encoding["offsets"]) - 1, 0) if "offsets" in encoding else len(encoding["values"])


def read_categories(encoding: Mapping[str, Any], name: str) -> list[Label]:
    """One feature's labels in the order of their codes."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    if any(not 0 <= start <= end for start, end in pairwise(encoding["offsets"])):
        raise HedgerowError(f"the XGBoost model is damaged: the categories of {name!r} overlap")
    text = bytes(byte % 256 for byte in encoding["values"])
    # Garbled names can be valid text, so they cannot be told from sound ones.
    if not text.isascii():
        raise HedgerowError(
            f"XGBoost may have cut short the categories of {name!r}, which are not all ASCII; list them as the "
            f"training frame does, such as categories={{{name!r}: list(X[{name!r}].dtype.categories)}}"
        )
    return [text[start:end].decode() for start, end in pairwise(encoding["offsets"])]
