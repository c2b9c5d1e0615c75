"""The names of categories, which XGBoost keeps from 3.1 on so that it can match a frame's categories by value."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from hedgerow_core import Column, HedgerowError, Label

_INT64 = 15  # XGBoost's tag for this kind of array


def write_categories(features: Sequence[Column]) -> dict[str, Any]:
    """XGBoost knows whole numbers and text, so other labels are written as text."""
    if not any(column.categories for column in features):
        return {"enc": [], "feature_segments": [], "sorted_idx": []}
    encodings, order = [], []
    for column in features:
        keys: Sequence[Any] = column.categories or ()
        if keys and all(type(label) is int and abs(label) < 2**63 for label in keys):
            encodings.append({"type": _INT64, "values": list(keys)})
        else:
            # XGBoost stores and compares text as signed bytes.
            keys = [np.frombuffer(str(label).encode(), np.int8).tolist() for label in keys]
            offsets = [0, *accumulate(map(len, keys))] if keys else []
            encodings.append({"offsets": offsets, "values": [byte for key in keys for byte in key]})
        order += sorted(range(len(keys)), key=keys.__getitem__)
    segments = [0, *accumulate(len(column.categories or ()) for column in features)]
    return {"enc": encodings, "feature_segments": segments, "sorted_idx": order}


def read_categories(encoding: Mapping[str, Any], name: str) -> list[Label]:
    """One feature's labels in the order of their codes."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    if any(not 0 <= start <= end for start, end in pairwise(encoding["offsets"])):
        raise HedgerowError(f"the XGBoost model is damaged: the categories of {name!r} overlap")
    text = bytes(byte % 256 for byte in encoding["values"])
    try:
        return [text[start:end].decode() for start, end in pairwise(encoding["offsets"])]
    except UnicodeDecodeError:
        raise HedgerowError(
            f"XGBoost cut short the categories of {name!r}, which are not all ASCII; "
            f"list them in the order of their codes with categories={{{name!r}: [...]}}"
        ) from None
