"""Metrics that may be published, from noisy sums over users who had no part in the model.

One round trip measures the means and finds where the predictions lie. A second compares predictions with outcomes in
bands. Sample weights take one more, first, to find their scale.
"""

import warnings
from collections.abc import Mapping
from itertools import pairwise

import attrs
import numpy as np

from hedgerow.evaluation.draws import non_negative, tail_starts, visible
from hedgerow.evaluation.estimates import Evaluation
from hedgerow.evaluation.inference import STEP, Inference, Table
from hedgerow.evaluation.outcomes import ModelParts
from hedgerow.evaluation.statistics import BandWeights, ClassWeights, KnotWeights, Quantity, Source, UserWeights
from hedgerow_core import (
    SAMPLE_WEIGHT,
    Column,
    Floats,
    HedgerowError,
    HedgerowWarning,
    Population,
    RiskThresholds,
    Schema,
    Statistic,
)

Questions = Mapping[str, tuple[Statistic, float]]  # by name, each with its part of the round trip's share

_WEIGHT_SHARE = 0.1
_MEANS_SHARE = {"category": 0.5, "number": 0.7}
_UNIT, _WHOLE = np.array([0.0, 1.0]), np.zeros(1)
_SIZES = STEP ** np.arange(-29.0, 1)  # six orders of magnitude
_CHANCES = np.r_[0, 1 / (1 + np.exp(-np.linspace(-8, 8, 63))), 1]
_VALUES = np.linspace(0, 1, 65) ** 4  # of the target's range; finest at the low end, where costs and counts lie
_MOST_LOG_LOSS = 7  # past that of a uniform guess. A calibrated model is this wrong in under 0.1% of rows
_FEWEST_USERS, _FEWEST_IN_BAND = 5, 10  # in standard deviations of the noise in their count
_BANDS = 4, 30
_GAP = 0.5  # the most that a gap holds, as a part of either cell beside it


def round_trips(schema: Schema) -> int:
    """How many an evaluation makes."""
    return 2 + (SAMPLE_WEIGHT in schema.context)


def check_measurable(target: Column) -> None:
    """Refuse, before any budget is spent, a model whose errors have no public scale."""
    if target.kind == "number" and not target.declared:
        raise HedgerowError("a private evaluation needs the target's range, and this model has none")


def measure(population: Population, model: ModelParts) -> Evaluation:
    """The model's metrics on this population, for all of its budget."""
    source = Source(model, _weight_cap(population), 1 if len(model.target.categories or ()) == 2 else None)
    tables = _ask(population, _mean_questions(source), _MEANS_SHARE[model.target.kind] * population.remaining)
    if tables["users"].weights.sum() <= max(_FEWEST_USERS * tables["users"].answer.sigma, 1):
        message = "too few users were evaluated for any metric to show; raise epsilon or the evaluation's holdout"
        warnings.warn(message, HedgerowWarning, stacklevel=2)
        return Evaluation({})
    source, questions = _band_questions(source, tables)
    return Inference(source, tables | _ask(population, questions, population.remaining)).evaluation(population.schema)


def _ask(population: Population, questions: Questions, share: float) -> dict[str, Table]:
    total = sum(part for _, part in questions.values())
    asked = [(statistic, share * part / total) for statistic, part in questions.values()]
    answers = population.ask_all(asked, "metrics", "Measuring the model")
    return {name: Table(questions[name][0], answer) for name, answer in zip(questions, answers, strict=True)}


def _weight_cap(population: Population) -> float | None:
    """A power of two above the mean sample weight of all users but those whom the noise hides."""
    if SAMPLE_WEIGHT not in population.schema.context:
        return None
    edges = 2.0 ** np.arange(-30, 41)
    table = _ask(population, {"weights": (UserWeights(edges), 1)}, _WEIGHT_SHARE)["weights"]
    return float(edges[min(visible(table.weights[1:, 0], table.answer.sigma).stop, len(edges) - 1)])


def _mean_questions(source: Source) -> Questions:
    target, unweighted = source.model.target, attrs.evolve(source, weight_cap=None)

    def mean(
        quantity: Quantity, knots: Floats, part: float, of: Source = source, apart: int | None = None
    ) -> Questions:
        return {quantity: (KnotWeights(of, quantity, knots, apart), part)}

    questions: dict[str, tuple[Statistic, float]] = {"users": (UserWeights(np.zeros(0)), 1)}
    if classes := len(target.categories or ()):
        grid, sizes = _CHANCES, np.r_[0.0, classes * (_SIZES[classes * _SIZES > 0.6] if classes > 6 else 1)]
        questions |= mean("accuracy", _UNIT, 1)
        questions |= mean("log_loss", (_MOST_LOG_LOSS + np.log(classes)) * _UNIT, 2)
        questions |= mean("brier", (1 if classes == 2 else 2) * _UNIT, 1)
        if classes != 2:
            questions["classes"] = ClassWeights(source), 1
    else:
        low, high = target.bounds
        # A range that was found leaves out the far values.
        grid, sizes = low + (high - low or 1) * _VALUES, (high - low or 1) * (16 if target.found else 1) * _SIZES
        questions |= mean("error", np.r_[-sizes[::-1], 0, sizes], 12)
        if source.weight_cap is not None:
            questions["weight"] = BandWeights(source, _UNIT, _WHOLE), 1
        sizes = np.r_[0, sizes]
    questions["predictions"] = BandWeights(source, grid, _WHOLE), 3
    if calibration := source.model.calibration:
        questions |= mean("coverage", _UNIT, 3, unweighted, source.positive)
        questions |= mean("size", sizes, 1 if len(sizes) == 2 else 3, unweighted)
        if isinstance(calibration.thresholds, RiskThresholds):
            questions |= mean("risk", _UNIT, 3, unweighted)
    if decision := source.model.decision:
        questions |= mean("flagged", _UNIT, 6, unweighted, decision.positive)
    return questions


def _band_questions(source: Source, tables: Mapping[str, Table]) -> tuple[Source, Questions]:
    """The source with its positive class, and what to ask of as many bands of predictions as the noise allows."""
    table, classes = tables["predictions"], source.model.target.categories
    # Chances may well lie in several clusters, and their outer bands end at 0 and 1 whatever is seen.
    seen = visible(table.weights[:, 0], table.answer.sigma * (0.2 if classes else 0.7))
    grid, mass = table.statistic.edges[seen.start : seen.stop + 1], non_negative(table.weights[seen, 0])
    if classes:
        chances = (grid[1:] + grid[:-1]) / 2
        mean = float(np.average(chances, weights=mass))
        # Half of the bands follow each outcome, so that a rare one is not all in the last.
        stress = chances / mean + (1 - chances) / (1 - mean)
        inner = _inner_edges(grid, mass, stress, 2 * min(mean, 1 - mean), table.answer.sigma)
        edges, knots = np.r_[0, inner, 1], _UNIT
        if source.positive is not None and source.model.positive(np.array([1 - mean, mean])) == 0:
            source, edges = attrs.evolve(source, positive=0), 1 - edges
    else:
        errors, span = tables["error"], grid[-1] - grid[0]
        inner = _inner_edges(grid, mass, np.ones(len(mass)), 1, table.answer.sigma)
        edges = np.r_[max(grid[0] - span, table.statistic.edges[0]), inner, grid[-1] + 2 * span]
        start = max(tail_starts(errors.by_sign(errors.weights[0]), errors.answer.sigma))
        knots = errors.statistic.knots[min(start + 1 - len(_SIZES), -1)] * np.array([-1, 0, 1])
    return source, {
        "outcomes": (BandWeights(source, np.unique(edges), knots, outcome=True), 5),
        "positions": (BandWeights(source, np.unique(edges), _UNIT), 1),
    }


def _inner_edges(grid: Floats, mass: Floats, stress: Floats, informative: float, sigma: float) -> Floats:
    """Edges that cut `mass` times `stress` equally, into more bands the more of the mass is `informative`."""

    def quantiles(weights: Floats, levels: Floats) -> Floats:
        return np.interp(levels, np.r_[0, np.cumsum(weights)] / weights.sum(), grid)

    count = int(np.clip(np.sqrt(informative * mass.sum() / (sigma / 2 + 1)) / 2, *_BANDS))
    least = min(_FEWEST_IN_BAND * sigma / mass.sum(), 1 / count)
    lowest, highest = quantiles(mass, np.array([least, 1 - least]))
    inner: Floats = np.clip(quantiles(mass * stress, np.arange(1, count) / count), lowest, highest)
    return np.sort(np.r_[inner, _gaps(grid, mass, inner)])


def _gaps(grid: Floats, mass: Floats, edges: Floats) -> list[float]:
    """The middle of each band that reaches across a gap. The clusters to either side could otherwise both lie in it."""
    cells = np.clip(grid.searchsorted(edges, "right") - 1, 0, len(mass) - 1)
    return [
        float(grid[low + 1] + grid[high]) / 2
        for low, high in pairwise(cells.tolist())
        if high - low > 1 and mass[low + 1 : high].sum() < _GAP * min(mass[low], mass[high])
    ]
