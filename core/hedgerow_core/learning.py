"""The contracts of target kinds, finders, learners and trained models."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Protocol

import attrs
import numpy as np

from hedgerow_core import traits
from hedgerow_core.arrays import Array, Floats, Singles
from hedgerow_core.losses import Loss, TargetSummary
from hedgerow_core.privacy.population import Population
from hedgerow_core.schema import EXPOSURE, Column, Rows, Schema
from hedgerow_core.scores import Score


def check_part(part: object, schema: Schema, private: bool) -> None:
    """Let a learner, grower or loss refuse a spec, if it has the trait `check`."""
    traits.Learner.of(part).check(schema, private)


class Predictor(Protocol):
    """A trained model. Register its class with `hedgerow_fitted`."""

    def predict(self, features: Singles) -> Floats:
        """(N, K) probabilities, or (N, W) values with the point prediction first."""


def heads_of(predictor: Predictor) -> tuple[float | str, ...]:
    """What a predictor's columns hold after the point prediction."""
    return traits.Predictor.of(predictor).heads


@attrs.frozen(eq=False)
class Explanation:
    """Parts that add up to the (N, K) margins of some rows, before the link.

    Attributes:
        features: (N, F, K), what each feature adds.
        base: (K,), what all rows share.
        further: By name, each (N, K) part that belongs to no single feature.
        typical: By name, some (M, K) typical values of a further part, which then give its importance. A part needs
            them if it depends on how features go together, which rows of independent draws do not show.
    """

    features: Floats
    base: Floats
    further: dict[str, Floats] = attrs.Factory(dict)
    typical: dict[str, Floats] = attrs.Factory(dict)


class Target(Protocol):
    """A kind of target, such as classes or a number. It is all that the rest of hedgerow knows of what is predicted."""

    def columns(self, target: Column) -> tuple[Column, ...]:
        """The target's columns, given the one that `data.target` declares, which comes first."""

    def summarize(self, population: Population, share: float) -> TargetSummary:
        """Estimate the facts that training starts from, for about this share of the budget."""

    def default_loss(self, schema: Schema, summary: TargetSummary) -> Loss:
        """The loss to train with if the spec names none."""

    def default_score(self) -> Score:
        """The score to calibrate if the spec names none."""

    def outputs(self, schema: Schema, predictor: Predictor) -> Mapping[str, Callable[..., Array]]:
        """What a model offers, by name. Each is a function of the predictor's (N, W) values, and of any arguments.

        "point" is what `predict` gives, (N,) or (N, T), and "probabilities" what `predict_proba` does.
        """

    def metrics(
        self, schema: Schema, predictor: Predictor, predictions: Floats, rows: Rows, weights: Floats, **options: Any
    ) -> dict[str, Any]:
        """The exact figures of the predictor's (N, W) values for these rows. `options` are those of `evaluate`."""


@attrs.frozen
class Task:
    """What a learner is asked for, besides the population's schema.

    Attributes:
        seed: For the learner's own random choices. The noise does not follow it.
        start: A trained model to go on from.
        heads: Columns to predict after the point prediction: a quantile's level, or "spread" for the error's size.
        kind: The kind of target. Without one, it is classes or a number, as the schema's target is.
        remote: Whether each round trip is slow, as it is to sites. A learner should then plan few.
    """

    seed: int = 0
    start: Predictor | None = None
    heads: tuple[float | Literal["spread"], ...] = ()
    kind: Target | None = None
    remote: bool = False


class Finder(Protocol):
    """Privately estimates undeclared ranges and categories. It is asked again until nothing is left undeclared."""

    def find(self, population: Population, typed: bool) -> Schema:
        """A fuller schema.

        If `typed` is false, the spec did not say whether the target is a class or a number, and the finder decides.
        """


class Learner(Protocol):
    """How a model is trained."""

    def fit(self, population: Population, task: Task) -> Predictor:
        """Train on noisy sums, for up to all that is left of the population's budget."""


def predict_rows(predictor: Predictor, features: Singles, context: Mapping[str, Array], target: Column) -> Floats:
    """A model's outputs as users and calibration see them.

    Args:
        predictor: It gives the outputs for an exposure of 1.
        features: The rows' (N, F) features.
        context: If it holds the rows' exposure, that multiplies every output.
        target: The point prediction is kept within its `limits`.
    """
    outputs = predictor.predict(features)
    if target.kind == "category":
        return outputs
    outputs = outputs * context[EXPOSURE][:, None] if EXPOSURE in context else outputs.copy()
    low, high = target.limits
    outputs[:, 0] = np.minimum(np.maximum(outputs[:, 0], low), high)
    return outputs
