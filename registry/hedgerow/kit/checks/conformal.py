"""Checks of scores and calibrators."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from hedgerow.calibration import Scorer
from hedgerow.discovery import defaults
from hedgerow.kit.checks.demands import alike, by_row, require
from hedgerow.kit.checks.risk import check_decision, sample_classes
from hedgerow.kit.checks.samples import sample_table
from hedgerow.kit.checks.trial import EPSILONS, Trial
from hedgerow.model import Conformal, conformal
from hedgerow.spec import ConformalSpec
from hedgerow.spec.calibration import calibrated_sides
from hedgerow_core import Array, Floats, HedgerowError, Target, traits
from hedgerow_plugins.calibrators.scorer import interval_ends

_ALPHA = 0.2
_ROUNDS = [(EPSILONS[0], 12, 150), (EPSILONS[0], 300, 12), (EPSILONS[1], 600, 8)]  # epsilon, rows, repeats
_OPTION_ROUNDS = [(EPSILONS[0], 120, 25), (EPSILONS[1], 2000, 8)]
_USER_ROWS = 4
_CLASSES = [(0, 1, 2), (0, 1)]  # the second is for a plugin that refuses the first
_COLUMNS = {"group": "sort", "weight": "weight", "embedding": "count"}


def check_score(trial: Trial) -> None:
    rng = np.random.default_rng(0)
    if traits.Score.of(trial.plugin).interval:
        for score in calibrated_sides(trial.plugin):
            _check_number_score(score, *_numbers(score, 200, rng))
    else:
        for classes in (2, 5):
            _check_class_score(trial.plugin, *sample_classes(classes, 200, rng), rng.random(200))
    _check_coverage(trial, [trial.plugin], defaults.CALIBRATOR)
    _check_in_spec(trial, {"score": trial.plugin})


def check_calibrator(trial: Trial) -> None:
    if not hasattr(trial.plugin, "calibrate"):
        return check_decision(trial)
    spec = ConformalSpec(calibrator=trial.plugin)
    scores = [trial.registry.load(kind, Target).default_score() for kind in ("category", "number")]
    for fitted in (examples := _check_coverage(trial, scores, trial.plugin)):
        _check_p_values(fitted)
    if "cover" in spec.supports:
        _check_coverage(trial, scores, trial.plugin, cover="user")
    if "confidence" in spec.supports:
        _check_coverage(trial, scores, trial.plugin, confidence=0.99)
    if all(each.calibration and "probabilities" in each.calibration.traits.outputs for each in examples):
        return None  # It recalibrates another model's probabilities, which in a spec is the job of `adjust`.
    columns = {role: "sort" if spec.is_category(role) else _COLUMNS.get(role, "count") for role in spec.needs}
    own = {role: columns.pop(role) for role in spec.needs if role not in _COLUMNS}
    return _check_in_spec(trial, {"calibrator": trial.plugin, "context": own, **columns})


def _check_class_score(score: Any, prob: Floats, y: Array, u: Floats) -> None:
    prob[0], prob[1] = np.eye(prob.shape[1])[0], 1 / prob.shape[1]
    scores = by_row("nonconformity", score.nonconformity, prob, u)
    require(scores.shape == prob.shape, f"nonconformity has the shape {scores.shape}, not {prob.shape}")
    _check_range(score, scores)
    likeliest, rarest = (scores[np.arange(len(y)), pick] for pick in (prob.argmax(axis=1), prob.argmin(axis=1)))
    require(np.mean(likeliest < rarest) > 0.5, "a higher score must mean a worse fit")
    if traits.Score.of(score).true_class:
        fast = by_row("true_class", score.true_class, prob, y, u)
        require(alike(fast, scores[np.arange(len(y)), y]), "true_class disagrees with nonconformity")
    if traits.Score.of(score).sets:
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
    low, high = traits.Score.of(score).range
    require(not np.isnan(scores).any(), "nonconformity gives NaN")
    require(low - 1e-9 <= scores.min() and scores.max() <= high + 1e-9, "nonconformity leaves its declared range")


def _check_coverage(trial: Trial, scores: list[Any], calibrator: Any, **options: Any) -> list[Conformal]:
    """Few rows and many times too, since that is where a shortcut such as a plain quantile falls short."""
    rng, refusals, examples = np.random.default_rng(0), [], []
    rounds = _OPTION_ROUNDS if options else _ROUNDS
    for score, (epsilon, rows, repeats) in product(scores, rounds):
        for classes in [None] if traits.Score.of(score).interval else _CLASSES:
            blank = partial(conformal, score, calibrator, _ALPHA, classes, seed=0, registry=trial.registry, **options)
            try:
                fitted = [_calibrated(blank, epsilon, seed, rows, rng) for seed in range(repeats)]
                break
            except HedgerowError as refusal:
                refusals.append(str(refusal))
        else:
            continue
        outputs, _, context = _sample(fitted[0], 200, rng)
        _check_answers(trial, fitted[0], outputs, context)
        examples.append(fitted[0])
        rates = np.array([_coverage(each, 2000 if "confidence" in options else 200, rng) for each in fitted])
        safe, asked = rates.mean() + 3.5 * rates.std() / np.sqrt(repeats), f" with {options}" * bool(options)
        require(
            safe >= 1 - _ALPHA, f"coverage{asked} is {rates.mean():.3f} with {rows} rows, for a promised {1 - _ALPHA}"
        )
        if "confidence" in options:
            short = int((rates < 1 - _ALPHA - 0.01).sum())
            require(
                short <= 2, f"{short} of {repeats} calibrations fall short, for a confidence of {options['confidence']}"
            )
    require(bool(examples), f"every calibration was refused: {sorted({*refusals})}")
    return examples


def _calibrated(make: Any, epsilon: float, seed: int, rows: int, rng: np.random.Generator) -> Conformal:
    blank: Conformal = make(privacy={"epsilon": epsilon, "noise_seed": seed})
    outputs, y, context = _sample(blank, rows, rng)
    return blank.calibrate(outputs, y, **context)


def _coverage(fitted: Conformal, rows: int, rng: np.random.Generator) -> float:
    """One minus the loss that is promised."""
    outputs, y, context = _sample(fitted, rows, rng)
    figures = fitted.evaluate(outputs, y, **context)
    return float(1 - figures["risk"] if "risk" in figures else figures["coverage"])


def _check_p_values(fitted: Conformal) -> None:
    outputs, y, context = _sample(fitted, 400, np.random.default_rng(1))
    try:
        values = fitted.p_values(outputs, y, **context)
    except (AttributeError, TypeError, IndexError) as error:
        raise AssertionError(
            f"the fitted calibrator needs p_values(cases, scores, ties), shaped like the scores: {error}"
        ) from error
    require(values.shape == y.shape and ((values >= 0) & (values <= 1)).all(), "p_values must be from 0 to 1")
    if fitted.classes:
        inside = fitted.predict_set(outputs, **context)[np.arange(len(y)), y]
    else:
        low, high = fitted.predict_interval(outputs, **context).T
        inside = (low <= y) & (y <= high)
    require(
        np.mean(inside == (values > _ALPHA + 1e-9)) > 0.9,
        "p_values must be above alpha for the labels that are included",
    )


def _check_answers(trial: Trial, fitted: Conformal, outputs: Floats, context: dict[str, Array]) -> None:
    method: Any = Conformal.predict_set if fitted.classes else Conformal.predict_interval

    def answers(outputs: Floats, *values: Array) -> Any:
        return method(fitted, outputs, **dict(zip(context, values, strict=True)))

    given = by_row(method.__name__, answers, outputs, *context.values())
    again = method(trial.reloaded(fitted), outputs, **context)
    require(alike(again, given), f"{method.__name__} gives another result after save and load")


def _check_in_spec(trial: Trial, section: dict[str, Any]) -> None:
    for model in trial.train(conformal={"alpha": _ALPHA, "holdout": 0.4, **section}):
        figures = model.evaluate(sample_table(1))
        rate = 1 - figures["risk"] if "risk" in figures else figures["coverage"]
        require(rate > 1 - _ALPHA - 0.07, f"coverage is {rate:.3f} in a spec, for a promised {1 - _ALPHA}")


def _sample(blank: Conformal, rows: int, rng: np.random.Generator) -> tuple[Floats, Array, dict[str, Any]]:
    classes = blank.classes
    outputs, y = sample_classes(len(classes), rows, rng) if classes else _numbers(blank.spec.score, rows, rng)
    groups = dict.fromkeys(("group", *blank.spec.traits.category_needs), rng.integers(3, size=rows))
    context = groups | {"weight": np.ones(rows), "embedding": rng.random((rows, 1))}
    given = {role: context.get(role, rng.random(rows)) for role in blank.spec.needs}
    return outputs, y, given | ({"user": np.arange(rows) // _USER_ROWS} if blank.spec.cover == "user" else {})


def _numbers(score: Any, rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Predictions with the columns that the score asks for."""
    point, spread = rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    heads: Any = Scorer(score, 0, alpha=_ALPHA).heads
    columns = [point if h == "point" else spread if h == "spread" else point + 3 * (h - 0.5) * spread for h in heads]
    return np.column_stack(columns) if len(columns) > 1 else columns[0], point + spread * rng.normal(size=rows)
