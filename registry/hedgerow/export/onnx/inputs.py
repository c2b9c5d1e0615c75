"""An ONNX model's inputs: how a table becomes them, and how the graph encodes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.calibration.wording import UNLISTED
from hedgerow.export.onnx.graph import Port
from hedgerow.storage.contents import ModelContents
from hedgerow.tables import read_context, read_features
from hedgerow.tables.labels import meaning, vocabulary
from hedgerow.tables.rows import prediction_schema, read_frame
from hedgerow_core import Array, Column, HedgerowError, Label, Schema, Tensor, onnx_op

_DOUBLE = 11  # ONNX's code for float64


def onnx_inputs(model: ModelContents, table: Any, calibrated: bool = True) -> dict[str, Array]:
    """Read the table as `predict` does, and write each label as the model lists it."""
    schema = _read_schema(model, calibrated)
    if schema.context:
        table = read_frame(table, schema, [*schema.features, *schema.context_columns])
    encoded = np.column_stack([read_features(table, schema), *read_context(table, schema).values()])
    feed: dict[str, Array] = {}
    for column, values in zip((*schema.features, *schema.context_columns), encoded.T[..., None], strict=True):
        if column.categories is None:
            feed.setdefault(column.name, values.astype(np.float32))
            continue
        texts = np.array([*map(str, column.categories), "", UNLISTED], object)
        labels = texts[np.nan_to_num(values, nan=-2).astype(np.intp)]
        # A feature may also name the groups, and only one of the two lists may have a row's label.
        if (earlier := feed.setdefault(column.name, labels)).dtype == object:
            feed[column.name] = np.where(earlier == "", labels, earlier)
    return feed


class Inputs:
    """The graph's `ports`: one (N, 1) input for each column that the model reads."""

    def __init__(self, model: ModelContents) -> None:
        schema = _read_schema(model, calibrated=True)
        self._uses: dict[str, list[Column]] = {}
        for column in (*schema.features, *schema.context_columns):
            self._uses.setdefault(column.name, []).append(column)
        self.ports = {name: _port(columns[0]) for name, columns in self._uses.items()}

    def encode(self, columns: Sequence[Column], unknown: float = np.nan) -> Tensor:
        """(N, len(columns)): numbers, or positions among the categories. What is missing is NaN."""
        encoded = (self._encode(column, unknown) for column in columns)
        return onnx_op("Cast", onnx_op("Concat", *encoded, axis=1), to=_DOUBLE)

    def _encode(self, column: Column, unknown: float) -> Tensor:
        port, uses = self.ports[column.name], self._uses[column.name]
        if column.categories is None and uses[0].categories is None:
            return port.tensor
        if column.categories is None or uses[0].date:
            raise HedgerowError(f"ONNX cannot read {column.name!r} in two ways; calibrate on a copy of that column")
        if uses[0].categories is None:  # A numeric feature also names the groups.
            keys: list[Label] = [key for key in map(meaning, column.categories) if not isinstance(key, str)]
            listed: dict[str, Any] = {"keys_floats": [*map(float, keys), np.inf]}
        else:
            keys = [*_spellings([label for each in uses for label in each.categories or ()])]
            listed = {"keys_strings": [*keys, ""]}
        codes = [float(code) if code >= 0 else unknown for code in map(vocabulary(column.categories).code, keys)]
        return onnx_op("LabelEncoder", port.tensor, values_floats=[*codes, np.nan], default_float=unknown, **listed)


def _read_schema(model: ModelContents, calibrated: bool) -> Schema:
    return prediction_schema(model.schema, model.calibration.needs if calibrated and model.calibration else ())


def _port(column: Column) -> Port:
    if column.kind == "category":
        return Port(Tensor("Input"), object, (1,), 'A label. One that is empty ("") is missing.')
    what = "Days since 1970-01-01 UTC" if column.date else "A number"
    return Port(Tensor("Input"), np.float32, (1,), f"{what}, or NaN if it is missing.")


def _spellings(labels: Sequence[Label]) -> list[str]:
    """ONNX matches text exactly, so the usual other spellings of each label are listed too."""
    plain = [meaning(label) for label in labels]
    texts = [*map(str, [*labels, *plain]), *(f"{label}.0" for label in plain if isinstance(label, int))]
    cases = (str, str.strip, str.lower, str.upper, str.title, str.capitalize)
    return list(dict.fromkeys(case(text) for case in cases for text in texts))
