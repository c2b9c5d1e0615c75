"""The trained linear model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from hedgerow_core import (
    Explanation,
    FeatureDistribution,
    Floats,
    HedgerowError,
    Label,
    Loss,
    Singles,
    Tensor,
    onnx_of,
    onnx_op,
)
from hedgerow_plugins.learners.linear.terms import MISSING, SLOPE, Terms
from hedgerow_plugins.parts import Head

_Z = 1.959963984540054  # A 95% interval reaches this many standard errors to each side.
_BLOCK = 8192  # The features of this many rows stay in the cache.


@attrs.frozen(eq=False)
class LinearModel:
    """A weighted sum of terms under a loss's link, and an estimate of each term's coefficient.

    The facts from `distributions` on are those of `AdditiveModel`.

    Attributes:
        weights: (terms, K): what predictions use. They are shrunk by their uncertainty, and keep features monotone.
        estimates: (terms, C): the coefficients, which are not shrunk. Each category is compared with its feature's
            reference, and the intercept is for numbers that are 0.
        errors: (terms, C): their standard errors. A reference has 0, a term that was not estimated has NaN, and one
            that the data cannot determine has infinity.
        classes: With a margin for each class, their labels. Each of the C others is then compared with the first.
        further: The heads, each of which adds a column after the point prediction.
    """

    terms: Terms
    weights: Floats
    loss: Loss
    estimates: Floats
    errors: Floats
    classes: tuple[Label, ...] = attrs.field(default=(), metadata={"sparse": True})
    further: tuple[Head, ...] = attrs.field(default=(), metadata={"sparse": True})
    distributions: tuple[FeatureDistribution, ...] = ()
    level_error: float = attrs.field(default=0.0, metadata={"sparse": True})
    outside: tuple[str, ...] = attrs.field(default=(), metadata={"sparse": True})
    mean_exposure: float | None = attrs.field(default=None, metadata={"sparse": True})
    heaviest_weight: float | None = attrs.field(default=None, metadata={"sparse": True})

    def __attrs_post_init__(self) -> None:
        count, margins = len(self.terms.levels), len(self.classes) or 1
        shapes = [each.shape for each in (self.weights, self.estimates, self.errors)]
        finite = all(np.isfinite(each).all() for each in (self.weights, self.estimates, self.terms.centres))
        if shapes != [(count, margins), *[(count, max(margins - 1, 1))] * 2] or not finite or (self.errors < 0).any():
            raise HedgerowError("a linear model is damaged: its weights are not finite, or do not fit its terms")

    @property
    def heads(self) -> tuple[float | str, ...]:
        return tuple(head.kind for head in self.further)

    @property
    def coefficients(self) -> dict[str, dict[str, Any]]:
        """Each estimated coefficient's value and 95% interval, under a name such as "age" or "sex=M"."""
        found: dict[str, dict[str, Any]] = {}
        # Features are named first, so that one which is called "intercept" keeps its name.
        for entry in sorted(self.tariff, key=lambda entry: entry["feature"] is None):
            if entry["interval"]:
                name = entry["name"]
                while name in found:
                    name += "_"
                found[name] = {"value": entry["value"], "interval": entry["interval"]}
        return found

    @property
    def tariff(self) -> list[dict[str, Any]]:
        """A row for each term of each margin, references included. The trait of this name lists the keys."""
        return list(self._entries())

    def _entries(self) -> Iterator[dict[str, Any]]:
        terms = self.terms
        references = np.flatnonzero((self.errors[:, 0] == 0) & (terms.features >= 0)).tolist()
        applied = reported(
            terms, self.weights[:, 1:] - self.weights[:, :1] if self.classes else self.weights, references
        )
        for k, label in enumerate(self.classes[1:] or [None]):
            for term, (j, level) in enumerate(zip(terms.features.tolist(), terms.levels.tolist(), strict=True)):
                value, error, column = float(self.estimates[term, k]), float(self.errors[term, k]), terms.columns[j]
                category = column.categories[level] if column.categories and j >= 0 and level >= 0 else None
                kind = "intercept" if j < 0 else {SLOPE: "slope", MISSING: "missing"}.get(level, "category")
                name = {"slope": column.name, "missing": f"{column.name} is missing", "intercept": kind}.get(
                    kind, f"{column.name}={category}"
                )
                yield {
                    "name": name if label is None else f"{label}: {name}",
                    "class": label,
                    "feature": None if j < 0 else column.name,
                    "term": "reference" if term in references else kind,
                    "category": category,
                    "value": value,
                    "interval": [value - _Z * error, value + _Z * error] if error > 0 else None,
                    "applied": float(applied[term, k]),
                    "range": terms.limits[j].tolist() if kind == "slope" else None,
                    "counts_as": float(terms.centres[j]) if level == MISSING and column.categories is None else None,
                }

    def margins(self, features: Singles) -> Floats:
        margins = np.empty((len(features), self.weights.shape[1]))
        for start in range(0, max(len(features), 1), _BLOCK):
            effects = self.terms.effects(features[start : start + _BLOCK], self.weights)
            margins[start : start + _BLOCK] = sum(effects, self.weights[0])
        return margins

    def predict(self, features: Singles) -> Floats:
        point = self.loss.link(self.margins(features))
        return np.hstack([point, *(head.predict(features, point) for head in self.further)]) if self.further else point

    def explainer(self, distributions: Sequence[FeatureDistribution]) -> Callable[[Singles], Explanation]:
        """In an additive model, a feature's Shapley value is its effect less the mean of that effect."""
        means = np.zeros((len(distributions), self.weights.shape[1]))
        for j, seen in enumerate(distributions):
            middles = (seen.edges[1:].astype(np.float64) + seen.edges[:-1]) / 2
            if self.terms.columns[j].categories is not None:
                middles = np.rint(middles)
            alone = Terms(self.terms.columns[j : j + 1], self.terms.centres[j : j + 1])
            values, own = np.append(middles, np.nan).astype(np.float32), np.r_[0, self.terms.spans[j]]
            means[j] = seen.shares @ next(alone.effects(values[:, None], self.weights[own]))

        def explain(features: Singles) -> Explanation:
            effects = np.stack(list(self.terms.effects(features, self.weights)), axis=1)
            return Explanation(effects - means, self.weights[0] + means.sum(axis=0))

        return explain

    def to_onnx(self, features: Tensor) -> Tensor:
        margins = self.terms.to_onnx(features, np.arange(1, len(self.weights))) @ self.weights[1:] + self.weights[0]
        point = onnx_of(self.loss, margins)
        heads = [head.to_onnx(features, point) for head in self.further]
        return onnx_op("Concat", point, *heads, axis=1) if heads else point


def reported(terms: Terms, weights: Floats, references: Sequence[int]) -> Floats:
    """Weights as they are reported: beside the `references`, and with an intercept for numbers that are 0."""
    weights, slopes = terms.rebased(weights, references), terms.levels == SLOPE
    weights[0] -= terms.centres[terms.features[slopes]] @ weights[slopes]
    return weights
