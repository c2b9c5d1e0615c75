"""What a fit returns."""

from typing import Any, Self

import attrs
import numpy as np

from hedgerow import files
from hedgerow.documents import PathLike
from hedgerow.registry import Registry, installed
from hedgerow.tables import read_features
from hedgerow_core import Array, Floats, HedgerowError, Label, Predictor, Privacy, Schema


@attrs.define(eq=False)
class Model:
    """A trained model. Its methods take a table, a file's path, or an array with the features in the spec's order."""

    schema: Schema
    privacy: Privacy
    spec: dict[str, Any]
    predictor: Predictor
    _registry: Registry = attrs.field(init=False, factory=installed, repr=False)

    def using(self, registry: Registry) -> Self:
        self._registry = registry
        return self

    @property
    def classes(self) -> list[Label] | None:
        return None if self.schema.classes is None else list(self.schema.classes)

    def predict(self, table: Any) -> Array:
        """The likeliest class of each row, or its predicted value."""
        outputs = self._outputs(table)
        if self.schema.classes is None:
            return outputs[:, 0]
        mixed = len({type(label) for label in self.schema.classes}) > 1
        labels: Array = np.array(self.schema.classes, object if mixed else None)[outputs.argmax(axis=1)]
        return labels

    def predict_proba(self, table: Any) -> Floats:
        """(N, K) probabilities, in the order of `classes`."""
        if self.schema.classes is None:
            raise HedgerowError("this model predicts values, not classes; use predict or predict_interval")
        return self._outputs(table)

    def save(self, path: PathLike) -> None:
        files.save(self, "hedgerow-model", path, self._registry)

    def to_xgboost(self, path: PathLike) -> None:
        """Write the trees as a JSON model that XGBoost loads."""
        from hedgerow.xgboost import to_xgboost

        to_xgboost(self, path)

    def _outputs(self, table: Any) -> Floats:
        outputs = self.predictor.predict(read_features(table, self.schema))
        if self.schema.classes is not None and len(self.schema.classes) == 1:
            return np.ones((len(outputs), 1))
        return outputs
