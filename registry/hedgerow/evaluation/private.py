"""Metrics that may be published, from noisy sums over users who had no part in the model.

One round trip measures the means and finds where the predictions lie. A second compares predictions with outcomes in
bands. Sample weights take one more, first, to find their scale.
"""

import warnings
from collections.abc import Mapping

import attrs
import numpy as np

from hedgerow.evaluation.draws import run_evidence
from hedgerow.evaluation.estimates import OF_PROMISES, Evaluation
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

_WEIGHT_SHARE = 0.2
_OCTAVES = 2.0 ** np.arange(-40, 51)
_NEAR = 12  # Weights within this many octaves of the commonest need less evidence than those further out.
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
    cap, complete = (
        _weight_cap(population, survey.strata) if SAMPLE_WEIGHT in population.schema.context else (None, True)
    )
    source = Measured(model, cap, survey.positive)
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
        figures = model.metrics.estimate(inference)
        if not complete or (cap and tables["capped"].weights[1, 0] > 2 * tables["capped"].answer.sigma + 0.5):
            message = "too few users were evaluated for all of their sample weights to show, so weighted metrics are"
            warnings.warn(f"{message} left out; raise epsilon or the evaluation's holdout", HedgerowWarning, 2)
            sizes = {name: draws for name, draws in figures.metrics.items() if name in OF_PROMISES}
            figures = attrs.evolve(figures, metrics=sizes, constant={}, outcomes=None)
        return inference.evaluation(figures)


def _ask(population: Population, questions: Questions, share: float) -> dict[str, Table]:
    total = sum(part for _, part in questions.values())
    asked = [(statistic, share * part / total) for statistic, part in questions.values()]
    answers = population.ask_all(asked, "metrics", "Measuring the model")
    return {name: Table(questions[name][0], answer) for name, answer in zip(questions, answers, strict=True)}


def _weight_cap(population: Population, strata: int) -> tuple[float, bool]:
    """A power of two above the users' mean sample weights, and whether the weights of every stratum could be seen.

    A few users of a rare class may hold half of all weight, so one that the noise hides cannot be ignored.
    """
    table = _ask(population, {"weights": (UserWeights(_OCTAVES, strata), 1)}, _WEIGHT_SHARE)["weights"]
    counts, sigma = table.weights.reshape(strata, -1), table.answer.sigma
    evidence, cells = run_evidence(counts, sigma, 3), np.arange(counts.shape[1])
    commonest = 1 + evidence[:, 1:].max(axis=0).argmax()
    clear = evidence > np.sqrt(2 * np.log(400 * strata)) + (np.abs(cells - commonest) > _NEAR) * (cells > 0)
    top, spread = 0, False
    for row in np.flatnonzero(clear.any(axis=1)):
        last = int(np.flatnonzero(clear[row])[-1])
        while last + 1 < len(cells) and counts[row, last + 1] > 1.5 * sigma + 0.01:
            last += 1
        # Weights that vary over several octaves go on thinly beyond the last that shows.
        varied = last >= 3 and bool((counts[row, last - 2 : last + 1] > 1.5 * sigma + 0.01).all())
        top, spread = max(top, last + varied), spread or varied
    # Among many classes, weights that vary within a class are taken not to be class weights.
    complete = top < len(_OCTAVES) and (clear.any(axis=1).all() or (strata > 2 and spread))
    return float(_OCTAVES[min(top, len(_OCTAVES) - 1)]), bool(complete)


def _questions(source: Measured, survey: Survey) -> Questions:
    """The survey's questions, and those about promises, in which each user weighs 1."""
    unweighted = attrs.evolve(source, weight_cap=None)
    questions: dict[str, tuple[Statistic, float]] = {"users": (UserWeights(np.zeros(0)), 1)}
    questions |= {name: (KnotWeights(source, name, knots), part) for name, (knots, part) in survey.means.items()}
    if source.weight_cap is not None:
        # One count shows users above the cap who were too few to show among all the octaves.
        questions["capped"] = (
            UserWeights(np.array([source.weight_cap])),
            sum(part for _, part in questions.values()) / 2,
        )
        if survey.strata == 1:  # The tables of classes each hold their own total.
            questions["weight"] = BandWeights(source, UNIT, _WHOLE), 3
    questions["predictions"] = BandWeights(source, survey.grid, _WHOLE), 3
    if calibration := source.model.calibration:
        questions["coverage"] = KnotWeights(unweighted, "coverage", UNIT, source.positive), 3
        questions["size"] = KnotWeights(unweighted, "size", survey.sizes), 1 if len(survey.sizes) == 2 else 3
        if isinstance(calibration.thresholds, RiskThresholds):
            questions["risk"] = KnotWeights(unweighted, "risk", UNIT), 3
    if decision := source.model.decision:
        questions["flagged"] = KnotWeights(unweighted, "flagged", UNIT, decision.positive), 6
    return questions
