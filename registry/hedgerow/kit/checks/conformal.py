"""Checks of scores and calibrators."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from hedgerow.discovery import defaults
from hedgerow.kit.checks.demands import alike, by_row, require
from hedgerow.kit.checks.samples import sample_table
from hedgerow.kit.checks.trial import EPSILONS, Trial
from hedgerow.model import Conformal, conformal
from hedgerow.spec import ConformalSpec
from hedgerow_core import (
    Array,
    Floats,
    HedgerowError,
    IntervalScore,
    SetScore,
    TrueClassScore,
    interval_ends,
    score_heads,
    score_range,
)

_ALPHA = 0.2
_ROUNDS = [(EPSILONS[0], 12, 80), (EPSILONS[0], 300, 12), (EPSILONS[1], 600, 8)]  # epsilon, rows, repeats
_COLUMNS = {"group": "sort", "weight": "weight", "embedding": "count"}


def check_score(trial: Trial) -> None:
    rng = np.random.default_rng(0)
    if isinstance(trial.plugin, IntervalScore):
        _check_number_score(trial.plugin, *_numbers(trial.plugin, 200, rng))
    else:
        for classes in (2, 5):
            _check_class_score(trial.plugin, *_classes(classes, 200, rng), rng.random(200))
    _check_coverage(trial, [trial.plugin], defaults.CALIBRATOR)
    _check_in_spec(trial, {"score": trial.plugin})


def check_calibrator(trial: Trial) -> None:
    _check_coverage(trial, [defaults.CLASS_SCORE, defaults.INTERVAL_SCORE], trial.plugin)
    needs = ConformalSpec(calibrator=trial.plugin).needs
    _check_in_spec(trial, {"calibrator": trial.plugin, **{role: _COLUMNS[role] for role in needs}})


def _check_class_score(score: Any, prob: Floats, y: Array, u: Floats) -> None:
    prob[0], prob[1] = np.eye(prob.shape[1])[0], 1 / prob.shape[1]
    scores = by_row("nonconformity", score.nonconformity, prob, u)
    require(scores.shape == prob.shape, f"nonconformity has the shape {scores.shape}, not {prob.shape}")
    _check_range(score, scores)
    likeliest, rarest = (scores[np.arange(len(y)), pick] for pick in (prob.argmax(axis=1), prob.argmin(axis=1)))
    require(np.mean(likeliest < rarest) > 0.5, "a higher score must mean a worse fit")
    if isinstance(score, TrueClassScore):
        fast = by_row("true_class", score.true_class, prob, y, u)
        require(alike(fast, scores[np.arange(len(y)), y]), "true_class disagrees with nonconformity")
    if isinstance(score, SetScore):
        limits = np.quantile(scores[np.isfinite(scores)], u[::-1], method="lower")
        fast = by_row("sets", score.sets, prob, u, limits)
        require(alike(fast, scores <= limits[:, None]), "sets disagrees with nonconformity <= threshold")


def _check_number_score(score: Any, prediction: Floats, y: Floats) -> None:
    scores = by_row("nonconformity", score.nonconformity, prediction, y)
    require(scores.shape == y.shape, f"nonconformity has the shape {scores.shape}, not {y.shape}")
    _check_range(score, scores)
    limits = np.roll(scores, 1)
    ends = by_row("interval", partial(interval_ends, score), prediction, limits)
    require(ends.shape == (len(y), 2), f"interval has the shape {ends.shape}, not {(len(y), 2)}")
    inside, clear = (ends[:, 0] <= y) & (y <= ends[:, 1]), ~np.isclose(scores, limits)
    require((inside == (scores <= limits))[clear].all(), "interval disagrees with nonconformity <= threshold")


def _check_range(score: Any, scores: Floats) -> None:
    low, high = score_range(score)
    require(not np.isnan(scores).any(), "nonconformity gives NaN")
    require(low - 1e-9 <= scores.min() and scores.max() <= high + 1e-9, "nonconformity leaves its declared range")


def _check_coverage(trial: Trial, scores: list[Any], calibrator: Any) -> None:
    """Few rows and many times too, since that is where a shortcut such as a plain quantile falls short."""
    rng, refusals = np.random.default_rng(0), []
    for score, (epsilon, rows, repeats) in product(scores, _ROUNDS):
        try:
            privacy = {"epsilon": epsilon, "noise_seed": 0}
            blank = conformal(score, calibrator, _ALPHA, None, privacy, 0, registry=trial.registry)
            samples = (_sample(blank, rows, rng) for _ in range(repeats))
            fitted = [blank.calibrate(outputs, y, **context) for outputs, y, context in samples]
        except HedgerowError as refusal:
            refusals.append(str(refusal))
            continue
        outputs, _, context = _sample(blank, 200, rng)
        _check_answers(trial, fitted[0], outputs, context)
        rates = [_coverage(each, rng) for each in fitted]
        safe = np.mean(rates) + 3.5 * np.std(rates) / np.sqrt(repeats)
        require(safe >= 1 - _ALPHA, f"coverage is {np.mean(rates):.3f} with {rows} rows, for a promised {1 - _ALPHA}")
    require(len(refusals) < len(scores) * len(_ROUNDS), f"every calibration was refused: {sorted({*refusals})}")


def _coverage(fitted: Conformal, rng: np.random.Generator) -> float:
    outputs, y, context = _sample(fitted, 200, rng)
    return float(fitted.evaluate(outputs, y, **context)["coverage"])


def _check_answers(trial: Trial, fitted: Conformal, outputs: Floats, context: dict[str, Array]) -> None:
    method: Any = Conformal.predict_set if fitted.classes else Conformal.predict_interval

    def answers(outputs: Floats, *values: Array) -> Any:
        return method(fitted, outputs, **dict(zip(context, values, strict=True)))

    given = by_row(method.__name__, answers, outputs, *context.values())
    again = method(trial.reloaded(fitted), outputs, **context)
    require(alike(again, given), f"{method.__name__} gives another result after save and load")


def _check_in_spec(trial: Trial, section: dict[str, Any]) -> None:
    for model in trial.train(conformal={"alpha": _ALPHA, "holdout": 0.4, **section}):
        rate = model.evaluate(sample_table(1))["coverage"]
        require(rate > 1 - _ALPHA - 0.07, f"coverage is {rate:.3f} in a spec, for a promised {1 - _ALPHA}")


def _sample(blank: Conformal, rows: int, rng: np.random.Generator) -> tuple[Floats, Array, dict[str, Array]]:
    score = blank.spec.score
    outputs, y = _numbers(score, rows, rng) if isinstance(score, IntervalScore) else _classes(3, rows, rng)
    context = {"group": rng.integers(3, size=rows), "weight": np.ones(rows), "embedding": rng.random((rows, 1))}
    return outputs, y, {role: context[role] for role in blank.spec.needs}


def _classes(classes: int, rows: int, rng: np.random.Generator) -> tuple[Floats, Array]:
    prob = rng.dirichlet(np.full(classes, 0.5), rows)
    return prob, (prob.cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)


def _numbers(score: Any, rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Predictions with the columns that the score asks for."""
    point, spread = rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    heads: Any = score_heads(score, _ALPHA) or ("point",)
    columns = [point if h == "point" else spread if h == "spread" else point + 3 * (h - 0.5) * spread for h in heads]
    return np.column_stack(columns) if len(columns) > 1 else columns[0], point + spread * rng.normal(size=rows)
