"""A kind's private metrics.

One round trip measures the means and finds where the predictions lie. A second compares predictions with outcomes in
bands. Sample weights take one more, first, to find their scale.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from hedgerow_core import SAMPLE_WEIGHT, Answer, Floats, HedgerowWarning, Population, Predictor, Statistic, traits
from hedgerow_plugins.metrics.draws import run_evidence
from hedgerow_plugins.metrics.inference import UNIT, Figures, Inference, Interval, Table
from hedgerow_plugins.metrics.statistics import BandWeights, KnotWeights, Measured, UserWeights

Questions = dict[str, tuple[Statistic, float]]  # by name, each with its part of the round trip's share

_WEIGHT_SHARE = 0.2
_OCTAVES = 2.0 ** np.arange(-40, 51)
_NEAR = 12  # Weights within this many octaves of the commonest need less evidence than those further out.
_WHOLE = np.zeros(1)


def measure_privately(
    population: Population,
    predictor: Predictor,
    users: Answer,
    sizes: Callable[[Floats], Statistic] | None = None,
    positive: int | None = None,
) -> dict[str, Any]:
    """The trait `measure` of classes and of numbers."""
    source, complete = Measured(population.schema.target, predictor, positive=positive), True
    metrics = source.metrics
    survey = metrics.survey()
    if SAMPLE_WEIGHT in population.schema.context:
        cap, complete = _weight_cap(population, survey.strata)
        # Training had more users, so it may have seen heavy weights that the noise hides here.
        source = attrs.evolve(source, weight_cap=max(cap, traits.Predictor.of(predictor).heaviest_weight or 0))
    source = attrs.evolve(source, positive=survey.positive)
    questions: Questions = {name: (KnotWeights(source, name, each[0]), each[1]) for name, each in survey.means.items()}
    questions["predictions"] = BandWeights(source, survey.grid, _WHOLE), 3
    if sizes:
        questions["size"] = sizes(survey.sizes), 1 if len(survey.sizes) == 2 else 3
    if source.weight_cap:
        # One count shows users above the cap who were too few to show among all the octaves.
        questions["capped"] = (
            UserWeights(np.array([source.weight_cap])),
            sum(each[1] for each in questions.values()) / 2,
        )
        if survey.strata == 1:  # The tables of classes each hold their own total.
            questions["weight"] = BandWeights(source, UNIT, _WHOLE), 3
    tables = _ask(population, questions, survey.share)
    if capped := tables.get("capped"):
        complete &= bool(capped.weights[1, 0] < 2.3 * capped.answer.sigma + 0.5)

    bands = metrics.bands(tables)
    source, edges = attrs.evolve(source, positive=bands.positive), np.unique(bands.edges)
    banded: Questions = {
        "outcomes": (BandWeights(source, edges, bands.knots, outcome=True), 8 if survey.strata == 2 else 5),
        "positions": (BandWeights(source, edges, UNIT), 1),
    }
    overall = Inference(population.schema, tables | _ask(population, banded, 1), users, bands.positive)
    if not complete:
        message = "too few users were evaluated for all of their sample weights to show, so weighted metrics are"
        warnings.warn(f"{message} left out; raise epsilon or the evaluation's holdout", HedgerowWarning, 2)

    def summary(inference: Inference) -> dict[str, Any]:
        with np.errstate(divide="ignore", invalid="ignore"):
            found = metrics.estimate(inference)
            return inference.summary(
                found if complete else Figures(found.sizes, limits=found.limits, positive=found.positive)
            )

    def of_subgroup(answers: Mapping[str, Answer], users: Answer) -> dict[str, Interval]:
        own = {name: Table(again[name][0], answer) for name, answer in answers.items()}
        return dict(
            summary(Inference(population.schema, {**overall.tables, **own}, users, bands.positive, overall))["metrics"]
        )

    # Subgroups share the bands, the cap on weights and the check of the range, so those are not asked for again.
    again = _scaled(
        {name: each for name, each in questions.items() if name not in ("predictions", "capped", "side")}, survey.share
    )
    again |= _scaled(banded, 1 - survey.share)
    return summary(overall) | {"by": (again, of_subgroup)}


def _scaled(questions: Mapping[str, tuple[Statistic, float]], share: float) -> Questions:
    """The questions, with parts that add up to `share`."""
    unit = share / sum(part for _, part in questions.values())
    return {name: (statistic, unit * part) for name, (statistic, part) in questions.items()}


def _ask(population: Population, questions: Mapping[str, tuple[Statistic, float]], share: float) -> dict[str, Table]:
    """Spend this `share` of what is left."""
    asked = list(_scaled(questions, share * population.remaining).values())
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
