"""What the network reads, and how it is whitened. All of it follows from the survey, the curves and a Gram matrix."""

from collections.abc import Iterator

import attrs
import numpy as np

from hedgerow_core import Floats, Forest
from hedgerow_plugins.growers.smooth.conversion import curve_trees
from hedgerow_plugins.growers.smooth.gram import matrix_power, measure_gram
from hedgerow_plugins.growers.smooth.marginal import Marginal, ranks, standardised
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.growers.smooth.shapes import value_range
from hedgerow_plugins.growers.smooth.survey import Survey
from hedgerow_plugins.learners.hybrid.statistics import InputProducts, WhiteInputs
from hedgerow_plugins.trees.network import NetworkInputs

_PER_CATEGORY = 2  # At most this many inputs stand for one categorical feature.
_LARGEST = 4.0  # An input that is a step function is clipped at this many standard deviations.
_MOST_SKEW = 0.7  # Beyond this skewness, by Bowley's measure, the rank is a better input than the value.
_INPUTS_PER_ROOT, _MOST_INPUTS = 0.7, 64  # The number of inputs grows with the root of the signal.
GRAM_PASSES = 2


@attrs.frozen(eq=False)
class _Input:
    """A number between bounds, or else a step function over a feature's bins."""

    feature: int
    steps: Floats | None = None
    bounds: tuple[float, float, float] = (0, 0, 0)  # These are its low, high and mean.
    deviation: float = 1.0


def choose_inputs(model: BinnedModel, survey: Survey, estimator: ScaleEstimator, share: float) -> WhiteInputs:
    """The features with the largest curves and, for a single margin, the curves' sum. `share` pays for whitening."""
    curves = [curve - m.mass @ curve for m, curve in zip(survey.marginals, model.by_feature(), strict=True)]
    sizes = np.sqrt([m.mass @ np.square(curve).sum(axis=1) for m, curve in zip(survey.marginals, curves, strict=True)])
    total = float(np.linalg.norm(sizes)) or 1.0
    most = min(int(_INPUTS_PER_ROOT * np.sqrt(estimator.summary.users / estimator.sigma(1))) + 1, _MOST_INPUTS)
    ranked = [each for j in np.argsort(-sizes) for each in _inputs_of(j, survey.marginals[j], curves[j])]
    numbers, steps = ([each for each in ranked[:most] if (each.steps is None) == kind] for kind in (True, False))

    table = np.zeros((len(model.curves), len(steps) + 1))
    for column, each in enumerate(steps):
        model.grid.by_feature(table)[each.feature][:, column] = each.steps
    joined = np.concatenate(curves)
    table[:, -1] = joined @ np.linalg.svd(joined, full_matrices=False)[2][0] / total
    embedding = Forest(
        np.zeros(table.shape[1]), tuple(curve_trees(table, model.grid, estimator.boosting.schema.features))
    )
    low, high, fill = np.reshape([each.bounds for each in numbers], (-1, 3)).T
    inputs = NetworkInputs(np.array([each.feature for each in numbers], np.int64), low, high, fill, embedding)

    chosen = [*numbers, *steps, _Input(-1)]
    standard = np.diag([1 / each.deviation for each in chosen])
    gram: Floats = np.eye(len(chosen))
    for _ in range(GRAM_PASSES):
        products = InputProducts(WhiteInputs(inputs, standard @ matrix_power(gram, -0.5)))
        gram = measure_gram(estimator, products, gram, share / GRAM_PASSES)
    return WhiteInputs(inputs, standard @ matrix_power(gram, -0.5))


def _inputs_of(feature: int, marginal: Marginal, curve: Floats) -> Iterator[_Input]:
    """A category becomes its curve's principal components, and a number its value or its rank."""
    mass = marginal.mass
    if marginal.column.kind == "category":
        variances, vectors = np.linalg.eigh(curve.T @ (mass[:, None] * curve))
        for k in np.argsort(-variances)[: min(_PER_CATEGORY, len(mass) - 2)]:
            if variances[k] > 0:
                yield _Input(feature, _standard(curve @ vectors[:, k], mass))
        return
    present, middles = mass[:-1] / mass[:-1].sum(), marginal.middles
    low, high, skew = value_range(middles, present)
    if skew > _MOST_SKEW:
        if len(present) > 1:
            yield _Input(feature, _standard(np.append(ranks(present), 0.5), mass))
        return
    values = np.clip(middles, low, high)
    mean = float(present @ values)
    if deviation := float(np.sqrt(present @ (values - mean) ** 2)):
        yield _Input(feature, bounds=(low, high, mean), deviation=deviation)


def _standard(steps: Floats, mass: Floats) -> Floats:
    return np.clip(standardised(steps, mass), -_LARGEST, _LARGEST)
