"""Metrics that may be published, from noisy sums over users who had no part in the model.

One round trip measures the means and finds where the predictions lie. A second compares predictions with outcomes in
bands. Sample weights take one more, first, to find their scale.
"""

import warnings
from collections.abc import Mapping

import attrs
import numpy as np

from hedgerow.evaluation.draws import visible
from hedgerow.evaluation.estimates import Evaluation
from hedgerow.evaluation.inference import UNIT, Inference, Survey, Table
from hedgerow.evaluation.outcomes import ModelParts
from hedgerow.evaluation.statistics import BandWeights, KnotWeights, Measured, UserWeights
from hedgerow_core import (
    SAMPLE_WEIGHT,
    Column,
    HedgerowError,
    HedgerowWarning,
    Population,
    RiskThresholds,
    Schema,
    Statistic,
)

Questions = Mapping[str, tuple[Statistic, float]]  # by name, each with its part of the round trip's share

_WEIGHT_SHARE = 0.1
_WHOLE = np.zeros(1)
_FEWEST_USERS = 5  # in standard deviations of the noise in their count


def round_trips(schema: Schema) -> int:
    """How many round trips an evaluation makes."""
    return 2 + (SAMPLE_WEIGHT in schema.context)


def check_measurable(target: Column) -> None:
    """Refuse, before any budget is spent, a model whose errors have no public scale."""
    if not target.declared:
        raise HedgerowError("a private evaluation needs the target's range, and this model has none")


def measure(population: Population, model: ModelParts) -> Evaluation:
    """The model's metrics on this population, for all of its budget."""
    survey = model.metrics.survey()
    source = Measured(model, _weight_cap(population), survey.positive)
    tables = _ask(population, _questions(source, survey), survey.share * population.remaining)
    if tables["users"].weights.sum() <= max(_FEWEST_USERS * tables["users"].answer.sigma, 1):
        message = "too few users were evaluated for any metric to show; raise epsilon or the evaluation's holdout"
        warnings.warn(message, HedgerowWarning, stacklevel=2)
        return Evaluation({})
    bands = model.metrics.bands(tables)
    source, edges = attrs.evolve(source, positive=bands.positive), np.unique(bands.edges)
    questions = {
        "outcomes": (BandWeights(source, edges, bands.knots, outcome=True), 5),
        "positions": (BandWeights(source, edges, UNIT), 1),
    }
    inference = Inference(population.schema, tables | _ask(population, questions, population.remaining), bands.positive)
    with np.errstate(divide="ignore", invalid="ignore"):
        return inference.evaluation(model.metrics.estimate(inference))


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


def _questions(source: Measured, survey: Survey) -> Questions:
    """The survey's questions, and those about promises, in which each user weighs 1."""
    unweighted = attrs.evolve(source, weight_cap=None)
    questions: dict[str, tuple[Statistic, float]] = {"users": (UserWeights(np.zeros(0)), 1)}
    questions |= {name: (KnotWeights(source, name, knots), part) for name, (knots, part) in survey.means.items()}
    if survey.needs_weight and source.weight_cap is not None:
        questions["weight"] = BandWeights(source, UNIT, _WHOLE), 1
    questions["predictions"] = BandWeights(source, survey.grid, _WHOLE), 3
    if calibration := source.model.calibration:
        questions["coverage"] = KnotWeights(unweighted, "coverage", UNIT, source.positive), 3
        questions["size"] = KnotWeights(unweighted, "size", survey.sizes), 1 if len(survey.sizes) == 2 else 3
        if isinstance(calibration.thresholds, RiskThresholds):
            questions["risk"] = KnotWeights(unweighted, "risk", UNIT), 3
    if decision := source.model.decision:
        questions["flagged"] = KnotWeights(unweighted, "flagged", UNIT, decision.positive), 6
    return questions
