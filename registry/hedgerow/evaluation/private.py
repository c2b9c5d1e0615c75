"""Metrics that may be published, from noisy sums over users who had no part in the model.

One round trip measures coverage and decisions, in which each user weighs 1. The target's kind then measures the rest.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np

from hedgerow.evaluation.estimates import Band, Estimate, Evaluation
from hedgerow.evaluation.exact import decision_counts
from hedgerow.evaluation.outcomes import ModelParts
from hedgerow.evaluation.statistics import PromiseCounts
from hedgerow_core import (
    SAMPLE_WEIGHT,
    Answer,
    Column,
    Floats,
    HedgerowError,
    HedgerowWarning,
    Population,
    Schema,
    traits,
)

_SHARES = {"users": 0.03, "coverage": 0.11, "risk": 0.09, "flagged": 0.15}  # of the budget; the kind gets the rest
_FEWEST_USERS = 5  # in standard deviations of the noise in their count
_DRAWS = 2000


def round_trips(schema: Schema) -> int:
    """The most round trips that an evaluation makes."""
    return 3 + (SAMPLE_WEIGHT in schema.context)


def check_measurable(target: Column) -> None:
    """Refuse, before any budget is spent, a model whose errors have no public scale."""
    if not target.declared:
        raise HedgerowError("a private evaluation needs the target's range, and this model has none")


def measure(population: Population, model: ModelParts) -> Evaluation:
    """The model's metrics on this population, for all of its budget."""
    classes, own = population.schema.classes or (), traits.Target.of(model.kind).measure
    answers = _ask(population, model, alone=own is None)
    users = answers.pop("users")
    count, reach = float(users.total.sum()), 1.96 * users.sigma
    if count <= max(_FEWEST_USERS * users.sigma, 1):
        message = "too few users were evaluated for any metric to show; raise epsilon or the evaluation's holdout"
        warnings.warn(message, HedgerowWarning, stacklevel=2)
        return Evaluation({})
    found: dict[str, Any] = {}
    if own:
        sizes = partial(PromiseCounts, model, "size") if model.calibration else None
        found = own(population, model.predictor, users=users, sizes=sizes, **model.options)
    counts: dict[str, tuple[Floats, Floats]] = {}
    for name, answer in answers.items():
        table = _plausible(answer)
        counts |= decision_counts(table) if name == "flagged" else {name: (table[..., 1].sum(1), table.sum((1, 2)))}
        if name == "coverage" and len(classes) == 2 and found.get("positive") in classes:
            part = table[:, classes.index(found["positive"])]
            counts["positive_coverage"] = part[:, 1], part.sum(axis=1)
    metrics = {name: Estimate(*each) for name, each in found.get("metrics", {}).items()}
    constant = {name: Estimate(*each) for name, each in found.get("constant", {}).items()}
    metrics |= {name: _share(part, whole) for name, (part, whole) in counts.items() if whole[0] > 0}
    bands = tuple(Band(share, mean, Estimate(*observed)) for share, mean, observed in found.get("bands", ()))
    metrics = {"users": Estimate(count, count - reach, count + reach), **metrics}
    return Evaluation(metrics, constant, bands, found.get("positive"))


def _ask(population: Population, model: ModelParts, alone: bool) -> dict[str, Answer]:
    """The tables of the model's promises. If they are `alone`, they take the whole budget."""
    unit, questions = np.array([0.0, 1.0]), [PromiseCounts(model, "users", np.zeros(1))]
    if calibration := model.calibration:
        questions.append(
            PromiseCounts(model, "coverage", unit, 1 if len(population.schema.classes or ()) == 2 else None)
        )
        if traits.Thresholds.of(calibration.thresholds).loss is not None:
            questions.append(PromiseCounts(model, "risk", unit))
    if model.decision:
        questions.append(PromiseCounts(model, "flagged", unit, model.decision.positive))
    scale = population.remaining / (sum(_SHARES[each.quantity] for each in questions) if alone else 1)
    asked = [(each, scale * _SHARES[each.quantity]) for each in questions]
    answers = population.ask_all(asked, "metrics", "Measuring the model")
    return {each.quantity: answer for each, answer in zip(questions, answers, strict=True)}


def _plausible(answer: Answer) -> Floats:
    """(draws, nodes, knots) tables that noise and sampling may have turned into the answer, which comes first."""
    counts = answer.total[:, 0]
    errors = np.random.default_rng(0).standard_normal((_DRAWS, *counts.shape))
    errors[0] = 0
    return np.asarray(counts + errors * np.sqrt(answer.sigma**2 + np.maximum(counts, 0) + min(answer.sigma + 0.5, 2)))


def _share(part: Floats, whole: Floats) -> Estimate:
    """A draw without any users could stand for any share."""
    shares = np.clip(part / np.maximum(whole, 1e-9), 0, 1)
    low, high = (float(np.quantile(np.where(whole > 0, shares, end), q)) for end, q in ((0, 0.025), (1, 0.975)))
    return Estimate(float(np.clip(shares[0], low, high)), low, high)
