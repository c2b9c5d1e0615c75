"""Checks of the plugins that train a model."""

from itertools import product
from numbers import Real

import attrs
import numpy as np

from hedgerow.fit.pipeline import build
from hedgerow.kit.checks.demands import alike, by_row, require
from hedgerow.kit.checks.samples import FEATURES, MOSTLY_ZERO, sample_data, sample_table
from hedgerow.kit.checks.trial import EPSILONS, SMALL_MODEL, Trial
from hedgerow.tables import read_rows
from hedgerow_core import HedgerowError, Learner, ObservingSchedule, TargetSummary, traits


@attrs.frozen
class _Position:
    current_tree: int
    current_depth: int
    max_depth: int = 3


def check_schedule(trial: Trial) -> None:
    positions = [_Position(*place) for place in product((0, 1, 2, 50, 1000), range(4))]
    values = [trial.plugin.current_value(position) for position in positions]
    numbers = all(isinstance(value, Real | np.bool_) and np.isfinite(float(value)) for value in values)
    require(numbers, "current_value must give a finite number or a boolean")
    backwards = [trial.plugin.current_value(position) for position in reversed(positions)]
    require(values == backwards[::-1], "current_value must depend on the tree and the layer alone")
    if isinstance(trial.plugin, ObservingSchedule):
        for grower in ("greedy", "smooth"):
            trial.train(model={"grower": grower, "trees": 5, "clip": trial.plugin})


def check_questions(trial: Trial) -> None:
    for (low, high), count in product([(0, 1), (-5.0, 5.0), (-300, -2), (1e3, 1e9)], (1, 4, 32)):
        call, thresholds = f"generate({low}, {high}, {count})", np.array(trial.plugin.generate(low, high, count), float)
        require(thresholds.ndim == 1 and 0 < len(thresholds) <= count, f"{call} must give 1 to {count} thresholds")
        require((np.diff(thresholds) > 0).all(), f"{call} must increase")
        require(low <= thresholds[0] and thresholds[-1] <= high, f"{call} must stay within the range")
    require(not len(trial.plugin.generate(2.0, 2.0, 4)), "an empty range must get no questions")
    trial.train(model=SMALL_MODEL | {"questions": trial.plugin})


def check_loss(trial: Trial) -> None:
    loss, model = trial.plugin, SMALL_MODEL | {"loss": trial.plugin}
    for pipeline in trial.pipelines(model=model):
        schema = pipeline.spec.data.schema()
        target = read_rows(sample_table(0, 60), schema).target
        mean = np.full(len(schema.classes), 1 / len(schema.classes)) if schema.classes else np.array([2.0])
        summary = TargetSummary(users=1000, rows=1000, row_cap=1, mean=mean, spread=1.0)
        require(np.ndim(start := loss.start(summary)) == 1, "start must have the shape (K,)")
        require(all(0 < scale < np.inf for scale in loss.scales(summary)), "scales must be positive and finite")
        margins = start + np.random.default_rng(0).normal(size=(len(target), len(start)))
        shapes = [np.shape(each) for each in loss.gradients(margins.copy(), target.copy())]
        require(shapes == [margins.shape] * 2, f"gradients has the shapes {shapes}, not that of the margins, twice")
        both = by_row("gradients", lambda *rows: np.stack(loss.gradients(*rows), axis=1), margins, target)
        require(np.isfinite(both).all() and both[:, 1].min() >= 0, "gradients must be finite, and no Hessian negative")
        by_row("link", loss.link, margins)
    if any(fitted.schema.classes is None for fitted in trial.train(model=model)):
        _check_mostly_zeros(trial)


def _check_mostly_zeros(trial: Trial) -> None:
    """Here the median is 0 and the spread tiny, which is where a start, a scale or a step goes out of bounds."""
    try:
        if scaled := traits.Loss.of(trial.plugin).scaled:
            scaled(TargetSummary(1000, 1000, 1, np.array([0.06]), 0.11, median=0.0, zeros=0.94))
    except HedgerowError:
        return  # it says that it is not for such targets
    table = sample_table(0)
    for epsilon, grower in product(EPSILONS, ("greedy", "smooth")):
        data, model = sample_data("numbers") | MOSTLY_ZERO, {"grower": grower, "loss": trial.plugin}
        try:
            spec = {"data": data, "privacy": {"epsilon": epsilon, "noise_seed": 0}, "model": model}
            fitted = build(spec, trial.registry).fit(table)
        except HedgerowError as error:
            raise AssertionError(f"on a target that is mostly zeros, {grower} fails: {error}") from error
        rows = read_rows(table, fitted.schema)
        farthest = np.abs(fitted.predictor.predict(rows.features)).max()
        require(farthest < 5 * rows.target.max(), f"on a target that is mostly zeros, {grower} predicts {farthest:.3g}")


def check_grower(trial: Trial) -> None:
    _check_training(trial, trial.registry.load({"grower": trial.plugin}, Learner))


def check_learner(trial: Trial) -> None:
    _check_training(trial, trial.plugin)


def check_finder(trial: Trial) -> None:
    features = FEATURES | {"x": "number", "sort": "category"}
    for model in trial.train(data={"features": features, "finder": trial.plugin}):
        names, count = [column.name for column in model.schema.features], model.schema.features[1]
        require(names == list(features) and count.bounds == (0, 9), "find must keep what the spec declares")


def _check_training(trial: Trial, learner: Learner) -> None:
    model = trial.train(model=learner)[-1]
    *_, pipeline = trial.pipelines(model=learner, backend="local")
    features = read_rows(sample_table(1, 60), model.schema).features
    again = pipeline.fit(sample_table(0)).predictor.predict(features)
    require(alike(again, model.predictor.predict(features)), "the same seeds must give the same model")
    _check_monotone(trial, learner)


def _check_monotone(trial: Trial, learner: Learner) -> None:
    """The target rises with `x`, so only the constraint can keep the prediction from rising too."""
    if not traits.Learner.of(learner).keeps_monotone:
        return
    features = FEATURES | {"x": FEATURES["x"] | {"monotone": "decreasing"}}
    *_, pipeline = trial.pipelines(model=learner, data={"features": features})
    model = pipeline.fit(sample_table(0))
    rows = read_rows(sample_table(1, 20), model.schema).features.repeat(10, axis=0)
    rows[:, 0] = np.tile(np.linspace(0, 1, 10), 20)
    predictions = model.predictor.predict(rows)[:, 0 if model.schema.classes is None else -1]
    require(np.diff(predictions.reshape(20, 10)).max() < 1e-9, "a monotone feature goes the wrong way")
