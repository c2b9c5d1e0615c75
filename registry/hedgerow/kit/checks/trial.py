"""A plugin at work in a spec."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import attrs
import numpy as np

from hedgerow.discovery.registry import Registry
from hedgerow.fit.pipeline import Pipeline, build
from hedgerow.kit.checks.demands import alike, by_row, require
from hedgerow.kit.checks.samples import TARGETS, sample_data, sample_table
from hedgerow.model import Model, load
from hedgerow.tables import read_rows
from hedgerow_core import HedgerowError

EPSILONS = (math.inf, 4.0)
SMALL_MODEL = {"grower": "greedy", "trees": 5, "depth": 2}


@attrs.frozen
class Trial:
    """The plugin under test, and a registry that holds it."""

    plugin: Any
    registry: Registry

    def pipelines(self, **sections: Any) -> Iterator[Pipeline]:
        """One for each task, with privacy and without. A plugin may refuse some of them, but not all."""
        refusals = []
        for task, epsilon in product(TARGETS, EPSILONS):
            spec = {
                "model": SMALL_MODEL,
                "backend": {"use": "inspecting", "inner": "local"},
                **sections,
                "data": sample_data(task) | sections.get("data", {}),
                "privacy": {"epsilon": epsilon, "noise_seed": 0, **sections.get("privacy", {})},
            }
            try:
                pipeline = build(spec, self.registry)
            except HedgerowError as refusal:
                refusals.append(str(refusal))
            else:
                yield pipeline
        require(len(refusals) < len(TARGETS) * len(EPSILONS), f"every spec was refused: {sorted({*refusals})}")

    def train(self, **sections: Any) -> list[Model]:
        """Fit each pipeline, and check the model that comes out."""
        models = [pipeline.fit(sample_table(0)) for pipeline in self.pipelines(**sections)]
        for model in models:
            self._check_model(model)
        return models

    def reloaded(self, saved: Any) -> Any:
        with TemporaryDirectory() as folder:
            try:
                saved.save(Path(folder, "saved.json"))
                return load(Path(folder, "saved.json"), self.registry)
            except (HedgerowError, TypeError) as error:
                raise AssertionError(f"the result does not survive save and load: {error}") from error

    def _check_model(self, model: Model) -> None:
        rows, classes = read_rows(sample_table(1, 600), model.schema), model.schema.classes
        outputs = by_row("predict", model.predictor.predict, rows.features)
        require(outputs.ndim == 2 and np.isfinite(outputs).all(), "predict must give a finite array of shape (N, K)")
        if classes is None:
            learnt = np.abs(outputs[:, 0] - rows.target).mean() < 0.9 * np.abs(rows.target - rows.target.mean()).mean()
        else:
            require(outputs.shape[1] == len(classes), f"predict has the shape {outputs.shape}, not a column per class")
            require(
                outputs.min() >= 0 and alike(outputs.sum(axis=1), np.ones(len(rows))), "probabilities must sum to 1"
            )
            commonest = np.bincount(rows.target.astype(int)).max() / len(rows)
            learnt = np.mean(outputs.argmax(axis=1) == rows.target) > 1.1 * commonest
        require(
            learnt or math.isfinite(model.privacy.epsilon), "without noise, the model learns nothing from easy data"
        )
        again = self.reloaded(model).predictor.predict(rows.features)
        require(alike(again, outputs), "predict gives another result after save and load")
