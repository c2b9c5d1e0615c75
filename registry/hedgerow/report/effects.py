"""Each feature's missing values, and its effect as partial dependence (Friedman 2001), which any model has."""

import attrs
import htpy as h
import numpy as np

from hedgerow.model import Model
from hedgerow.report.axes import Axis, risk
from hedgerow.report.charts import Row, bars, dots, legend, lines
from hedgerow.report.markup import figure, folded, listed, named, section
from hedgerow_core import EXPOSURE, Array, Column, FeatureDistribution, Floats, Singles, traits
from hedgerow_core.learning import predict_rows

_TITLE = "What moves the predictions"
_POINTS = 32
_CATEGORIES = 10
_CLASSES = 5
_IN_VIEW = 12
_ROWS = 400
_DRAWN_ROWS = 2000
_RARE = 0.25
_CLEAR = 4  # A count of so many standard deviations of its noise is taken to be real.
_CELLS = 3e8  # At most this many are predicted in all, so a wide table gets fewer rows.


@attrs.frozen(eq=False)
class _Effect:
    """The mean prediction, were a feature set to each of `values` in every row."""

    column: Column
    values: Array
    means: Floats
    strength: float


def effects(model: Model, features: Singles | None) -> h.Element:
    """Over a table's rows or, without `features`, over rows drawn from the distributions that the model keeps."""
    rng, drawn = np.random.default_rng(0), features is None
    if features is None:
        if not (distributions := traits.Predictor.of(model.predictor).distributions):
            note = "This model does not hold how its features were distributed, so only a report on a table shows this."
            return section(_TITLE, h.p[note])
        features = np.column_stack([_drawn(each, rng) for each in distributions])
    count = min(int(np.clip(_CELLS / (_POINTS * features.shape[1] ** 2), 8, _ROWS)), len(features))
    sample = features[rng.choice(len(features), count, replace=False)]
    shown, copies = _shown_outputs(model, sample), np.tile(sample, (_POINTS, 1))
    found = [_effect(model, features[:, j], j, copies, shown) for j in range(features.shape[1])]
    found.sort(key=lambda effect: -effect.strength)
    moving = [effect for effect in found if effect.strength]

    classes, which = model.schema.classes, [" for ", named(model.schema.target.name)] * bool(model.schema.further)
    outcome: list[h.Node] = (
        ["the mean prediction" + " per unit of exposure" * (EXPOSURE in model.schema.context), *which]
        if classes is None
        else ["the chance of each class"]
    )
    if model._registry.name_of("target", model.kind) == "event":
        outcome = ["the relative hazard"]
    elif classes is not None and len(shown) < len(classes):
        outcome = ["the chance of ", *listed([classes[k] for k in shown])]
    over = "made-up rows, each feature drawn on its own as training saw it" if drawn else "of the rows"
    note = f" if one feature is changed and the rest stay as they are, over {count:,} {over}."
    note += " This shows how the model behaves, not what causes what. The strongest come first."
    content = [h.p["What happens to ", outcome, note]]
    if moving:
        axis = Axis.around(np.concatenate([effect.means for effect in moving]), shares=classes is not None)
        charts = [_chart(effect, axis) for effect in moving]
        if classes is not None and len(shown) > 1:
            content.append(legend([named(classes[k]) for k in shown]))
        content.append(h.div(".cards.small")[charts[:_IN_VIEW]])
        if weaker := charts[_IN_VIEW:]:
            content.append(folded(f"Weaker features ({len(weaker):,})", h.div(".cards.small")[weaker]))
    if idle := [effect.column.name for effect in found if not effect.strength]:
        content.append(h.p["No effect among these values: ", listed(idle, len(idle)), "."])
    return section(_TITLE, *content)


def _drawn(distribution: FeatureDistribution, rng: np.random.Generator) -> Singles:
    """Values of a feature. If two narrow bins hold all that is not noise, the feature is taken to have two values."""
    values, counts, edges = distribution.draw(_DRAWN_ROWS, rng), distribution.counts, distribution.edges
    clear = counts > _CLEAR * distribution.noise
    if clear.sum() != 2 or counts[~clear].sum() > 3 * distribution.noise * np.sqrt((~clear).sum()):
        return values
    low, high = edges[:-1][clear], edges[1:][clear]
    middle = low / 2 + high / 2
    if (high - low).max() > max(np.ptp(middle) / 5, distribution.discrete):
        return values
    pair = np.where((low <= middle.round()) & (middle.round() <= high), middle.round(), middle)
    return np.where(np.isnan(values), values, rng.choice(pair, len(values), p=counts[clear] / counts[clear].sum()))


def missing(model: Model, features: Singles | None) -> h.Element | None:
    """The share of each feature that is missing: in a table's `features`, or else as training counted it."""
    distributions, names = (
        traits.Predictor.of(model.predictor).distributions,
        [each.name for each in model.schema.features],
    )
    if features is not None:
        shares, errors, note = (
            np.isnan(features).mean(axis=0),
            np.zeros(len(names)),
            "These are shares of this table's rows.",
        )
    elif distributions:
        counts, noise = np.array([[each.missing, each.noise] for each in distributions]).T
        users = np.maximum(np.median([each.counts.sum() + each.missing for each in distributions]), 1)
        shares, errors, note = (
            np.clip(counts / users, 0, 1),
            noise / users,
            "These are shares of the users who trained the model.",
        )
    else:
        return None
    seen, rows = shares > (_CLEAR - 1) * errors, []
    for k in sorted(np.flatnonzero(seen), key=lambda k: -shares[k]):
        rows.append(
            Row(named(names[k]), [shares[k]], [risk(shares[k]), f"± {risk(1.96 * errors[k])}" if errors[k] else ""])
        )
    note += " A category that the model does not know counts as missing. "
    rest, bound = [names[k] for k in np.flatnonzero(~seen)], min((shares + 1.96 * errors)[~seen].max(initial=0), 1)
    verdict = f"Under {risk(bound)} is missing" if bound else "Nothing is missing"
    charts = [figure("Share missing", None, bars(rows[:_IN_VIEW]))] if rows else []
    if rows[_IN_VIEW:]:
        charts.append(folded(f"Less often missing ({len(rows) - _IN_VIEW:,})", bars(rows[_IN_VIEW:])))
    others = bool(rest) and [verdict, " in ", listed(rest) if rows else "any feature", "."]
    return section("Missing values", h.p[note, others], h.div(".flow")[charts])


def _predictions(model: Model, features: Singles) -> Floats:
    """Each class's probability or, for any other kind of target, the first value that the model predicts."""
    schema, predictor = model.schema, model.predictor
    values = predictor.predict(features) if schema.further else predict_rows(predictor, features, {}, schema.target)
    probabilities = model.kind.outputs(schema, predictor).get("probabilities")
    return probabilities(values) if probabilities else values[:, :1]


def _shown_outputs(model: Model, sample: Singles) -> list[int]:
    """The likeliest few classes. Of two, the one that a decision flags, or the second unless the first is rare."""
    means = _predictions(model, sample).mean(axis=0)
    if len(means) == 2:
        return [model.decision.positive if model.decision else int(means[0] >= _RARE)]
    return sorted(np.argsort(-means)[:_CLASSES].tolist())


def _effect(model: Model, cells: Array, feature: int, copies: Singles, shown: list[int]) -> _Effect:
    column, held, rows = model.schema.features[feature], cells[np.isfinite(cells)], len(copies) // _POINTS
    values, weights = _values(held, column)
    if len(values) < 2:
        return _Effect(column, values, np.zeros((0, len(shown))), 0.0)
    changed = copies[: rows * len(values)]
    kept, changed[:, feature] = changed[:, feature].copy(), np.repeat(values, rows)
    means = _predictions(model, changed).reshape(len(values), rows, -1).mean(axis=1)
    changed[:, feature] = kept
    spread = np.average(np.abs(means - np.average(means, 0, weights)), 0, weights).sum()
    return _Effect(column, values, means[:, shown], float(spread) if np.ptp(means, axis=0).any() else 0.0)


def _values(held: Array, column: Column) -> tuple[Array, Array]:
    """The commonest categories, or steps across all but the rarest numbers; and how many rows each stands for."""
    values, counts = np.unique(held, return_counts=True)
    if column.kind == "category":
        commonest = np.sort(np.argsort(-counts, kind="stable")[:_CATEGORIES])
        return values[commonest], counts[commonest]
    if len(values) <= _POINTS:
        return values, counts
    low, high = np.quantile(held, [0.01, 0.99], method="nearest").astype(np.float64)
    steps = np.linspace(low, high, _POINTS) if low < high else np.linspace(values[0], values[-1], _POINTS, dtype=float)
    steps = np.unique(steps.round() if column.integer else steps)
    return steps, np.bincount(np.searchsorted((steps[1:] + steps[:-1]) / 2, held), minlength=len(steps))


def _chart(effect: _Effect, axis: Axis) -> h.Element:
    title, labels = named(effect.column.name), effect.column.categories
    if labels is None and len(effect.values) == 2:
        pairs = zip(effect.values.tolist(), effect.means, strict=True)
        return figure(
            title, None, dots([Row(h.span[effect.column.text(value)], means) for value, means in pairs], axis)
        )
    if labels is None:
        x = effect.values.astype(np.float64)
        return figure(title, None, lines(x, effect.means, attrs.evolve(Axis.around(x), dates=effect.column.date), axis))
    rows = [Row(named(labels[int(code)]), means) for code, means in zip(effect.values, effect.means, strict=True)]
    return figure(title, f"The commonest of {len(labels):,}." if len(labels) > len(rows) else None, dots(rows, axis))
