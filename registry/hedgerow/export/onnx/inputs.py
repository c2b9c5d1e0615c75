"""An ONNX model's inputs, and their encoding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.export.onnx.graph import Port
from hedgerow.tables.labels import meaning, vocabulary
from hedgerow_core import Column, Label, Tensor, onnx_op

_DOUBLE = 11  # ONNX's code for float64


class Inputs:
    """One (N, 1) input for each column that is read, in `ports`."""

    def __init__(self) -> None:
        self.ports: dict[str, Port] = {}

    def encode(self, columns: Sequence[Column]) -> Tensor:
        """(N, len(columns)): numbers, or positions among the categories, with NaN for what is missing or unknown."""
        return onnx_op("Cast", onnx_op("Concat", *map(self._encode, columns), axis=1), to=_DOUBLE)

    def _encode(self, column: Column) -> Tensor:
        port = self.ports.setdefault(column.name, _port(column))
        if column.categories is None:
            return port.tensor
        if port.dtype is np.float32:  # a numeric feature that also names a row's group
            keys: list[Label] = [key for key in map(meaning, column.categories) if not isinstance(key, str)]
            listed: dict[str, Any] = {"keys_floats": [*map(float, keys), np.inf]}
        else:
            keys = [*_spellings(column.categories)]
            listed = {"keys_strings": [*keys, ""]}
        codes = [float(code) if code >= 0 else np.nan for code in map(vocabulary(column.categories).code, keys)]
        return onnx_op("LabelEncoder", port.tensor, values_floats=[*codes, np.nan], default_float=np.nan, **listed)


def _port(column: Column) -> Port:
    if column.kind == "category":
        return Port(Tensor("Input"), object, (1,), 'A label. One that is empty ("") or unknown is missing.')
    what = "Days since 1970-01-01 UTC" if column.date else "A number"
    return Port(Tensor("Input"), np.float32, (1,), f"{what}, or NaN if it is missing.")


def _spellings(labels: Sequence[Label]) -> list[str]:
    """ONNX matches text exactly, so the usual other spellings of each label are listed too."""
    texts = [str(label) for label in labels] + [f"{label}.0" for label in labels if type(label) is int]
    cases = (str, str.strip, str.lower, str.upper, str.title, str.capitalize)
    return list(dict.fromkeys(case(text) for case in cases for text in texts))
