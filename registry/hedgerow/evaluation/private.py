"""Metrics that may be published, from noisy sums over users who had no part in the model.

One round trip measures coverage and decisions, in which each user weighs 1. The target's kind then measures the rest,
and a last round trip repeats the questions for all subgroups at once.
"""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

from hedgerow.evaluation.estimates import Band, Breakdown, Estimate, Evaluation
from hedgerow.evaluation.exact import decision_counts
from hedgerow.evaluation.outcomes import ModelParts
from hedgerow.evaluation.statistics import PromiseCounts, SubgroupSums
from hedgerow.evaluation.subgroups import Subgroups
from hedgerow_core import (
    SAMPLE_WEIGHT,
    Answer,
    Column,
    Floats,
    HedgerowError,
    HedgerowWarning,
    Label,
    Population,
    Schema,
    Statistic,
    traits,
)
from hedgerow_plugins.calibrators.subgroups import By

_SHARES = {"users": 0.03, "coverage": 0.11, "risk": 0.09, "flagged": 0.15}  # The kind gets the rest of the budget.
_SUBGROUP_SHARES = 0.35, 0.5  # What the subgroups of one column take, and those of several together.
_FEWEST_USERS = 5  # This is in standard deviations of the noise in their count.
_DRAWS = 2000
_PURPOSE = "Measuring the model"

Questions = dict[str, tuple[Statistic, float]]


def round_trips(schema: Schema, by: Sequence[By] = ()) -> int:
    """The most round trips that an evaluation makes."""
    return 3 + (SAMPLE_WEIGHT in schema.context) + bool(by)


def check_measurable(target: Column) -> None:
    """Refuse, before any budget is spent, a model whose errors have no public scale."""
    if not target.declared:
        raise HedgerowError("a private evaluation needs the target's range, and this model has none")


def measure(population: Population, model: ModelParts, by: Sequence[By] = (), **options: Any) -> Evaluation:
    """The model's metrics on this population, overall and for the subgroups of `by`, for all of its budget."""
    schema, own = population.schema, traits.Target.of(model.kind).measure
    columns = [Subgroups.of(each, schema, model.predictor) for each in by]
    everyone = population.portion((1 - _SUBGROUP_SHARES[len(by) > 1]) * population.remaining) if by else population
    promises = _promises(schema, model)
    scale = everyone.remaining / (1 if own else _total(promises))
    asked = everyone.ask_all([(each, scale * share) for each, share in promises.values()], "metrics", _PURPOSE)
    answers = dict(zip(promises, asked, strict=True))
    if not _visible(answers["users"]):
        message = "too few users were evaluated for any metric to show; raise epsilon or the evaluation's holdout"
        warnings.warn(message, HedgerowWarning, stacklevel=2)
        return Evaluation({})
    found: dict[str, Any] = {}
    if own:
        sizes = partial(PromiseCounts, model, "size") if model.calibration else None
        found = own(everyone, model.predictor, users=answers["users"], sizes=sizes, **model.options, **options)
    questions, estimate = found.get("by", ({}, lambda answers, users: {}))

    def of_subgroup(promised: Mapping[str, Answer], others: Mapping[str, Answer]) -> dict[str, Estimate]:
        if not _visible(promised["users"]):
            return {}
        return _metrics(schema, promised, estimate(others, promised["users"]), found.get("positive"))

    unit = (1 - _total(promises)) / (_total(questions) or 1)
    parts = _ask_subgroups(population, columns, promises, {k: (s, unit * part) for k, (s, part) in questions.items()})
    breakdowns = tuple(
        Breakdown(column.partition, tuple(of_subgroup(*group) for group in groups))
        for column, groups in zip(columns, parts, strict=True)
    )
    for name in (each.name for each in breakdowns if not any(each.metrics[:-1])):
        message = f"no group of {name!r} has enough users to show; if it holds numbers, say where its bands start"
        warnings.warn(f"{message}, as in by = [{{ {name} = [40, 65] }}]", HedgerowWarning, stacklevel=2)
    return Evaluation(
        _metrics(schema, answers, found.get("metrics", {}), found.get("positive")),
        {name: Estimate(*each) for name, each in found.get("constant", {}).items()},
        tuple(Band(share, mean, Estimate(*observed)) for share, mean, observed in found.get("bands", ())),
        found.get("positive"),
        breakdowns,
        found.get("curves", ()),
    )


def _promises(schema: Schema, model: ModelParts) -> Questions:
    """The tables of the model's promises, each with its share of the budget."""
    unit, questions = np.array([0.0, 1.0]), [PromiseCounts(model, "users", np.zeros(1))]
    if calibration := model.calibration:
        questions.append(PromiseCounts(model, "coverage", unit, 1 if len(schema.classes or ()) == 2 else None))
        if traits.Thresholds.of(calibration.thresholds).loss is not None:
            questions.append(PromiseCounts(model, "risk", unit))
    if model.decision:
        questions.append(PromiseCounts(model, "flagged", unit, model.decision.positive))
    return {each.quantity: (each, _SHARES[each.quantity]) for each in questions}


def _total(questions: Questions) -> float:
    return sum(share for _, share in questions.values())


def _ask_subgroups(
    population: Population, columns: Sequence[Subgroups], *lists: Questions
) -> list[list[list[dict[str, Answer]]]]:
    """For each column and each of its groups, the answers to each list of questions. This takes all that is left."""
    if not columns:
        return []
    unit = population.remaining / len(columns) / sum(map(_total, lists))
    asked = [
        (SubgroupSums(s, column), unit * part) for column in columns for each in lists for s, part in each.values()
    ]
    answers, found = iter(population.ask_all(asked, "metrics by group", "Measuring its subgroups")), []
    for count in (column.partition.count for column in columns):
        tables = [{name: _split(next(answers), count) for name in each} for each in lists]
        found.append([[{name: parts[k] for name, parts in each.items()} for each in tables] for k in range(count)])
    return found


def _split(answer: Answer, groups: int) -> list[Answer]:
    return [attrs.evolve(answer, steps=steps) for steps in np.split(answer.steps, groups)]


def _visible(users: Answer) -> bool:
    return bool(users.total.sum() > max(_FEWEST_USERS * users.sigma, 1))


def _metrics(
    schema: Schema, answers: Mapping[str, Answer], of_kind: Mapping[str, Sequence[float]], positive: Label | None
) -> dict[str, Estimate]:
    """The number of users, the metrics of the target's kind, and those that the tables of promises give."""
    classes, count, reach = schema.classes or (), float(answers["users"].total.sum()), 1.96 * answers["users"].sigma
    counts: dict[str, tuple[Floats, Floats]] = {}
    for name, table in ((name, _plausible(answer)) for name, answer in answers.items() if name != "users"):
        counts |= decision_counts(table) if name == "flagged" else {name: (table[..., 1].sum(1), table.sum((1, 2)))}
        if name == "coverage" and len(classes) == 2 and positive in classes:
            part = table[:, classes.index(positive)]
            counts["positive_coverage"] = part[:, 1], part.sum(axis=1)
    metrics = {"users": Estimate(count, count - reach, count + reach)}
    metrics |= {name: Estimate(*each) for name, each in of_kind.items()}
    return metrics | {name: _share(part, whole) for name, (part, whole) in counts.items() if whole[0] > 0}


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
