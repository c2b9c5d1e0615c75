"""The learner `linear`."""

import functools
from collections.abc import Sequence
from typing import ClassVar

import attrs
import numpy as np

from hedgerow_core import (
    EXPOSURE,
    SAMPLE_WEIGHT,
    Boosting,
    Contribution,
    FeatureDistribution,
    Floats,
    Forest,
    HedgerowError,
    Hyperparameters,
    Layout,
    Loss,
    Population,
    Purpose,
    Rows,
    Schema,
    SetLoss,
    Statistic,
    TargetSummary,
    Task,
    check_part,
    traits,
)
from hedgerow_plugins.learners.linear.equation import offsets
from hedgerow_plugins.learners.linear.exact import Census, fit_exactly
from hedgerow_plugins.learners.linear.model import LinearModel, reported
from hedgerow_plugins.learners.linear.noisy import fit_noisily
from hedgerow_plugins.learners.linear.problem import Estimate, Problem, contrasts
from hedgerow_plugins.learners.linear.scales import measure_scales
from hedgerow_plugins.learners.linear.terms import SLOPE, Design
from hedgerow_plugins.parts import (
    Head,
    Smooth,
    Training,
    check_exposure,
    coarsened,
    count_features,
    counting_share,
    find_outside,
    head_loss,
    one_blas_thread,
    plain_kind,
    weigh_users,
)

BASELINE = "baseline"  # With this role in the schema, the exposure is a time at risk.
_MOST_COEFFICIENTS = 2000  # Their covariance is a dense matrix.
_SUMMARY_SHARE = 0.02
_CUTS = 64  # The features' histograms serve only to standardise and explain them, and to find drift.
_HEAD_PART = 0.2  # A head gets this much budget beside the point prediction's 1.
_FARTHEST = 5  # Under privacy, residuals are bounded at this many mean absolute deviations of the target.
_UNKNOWN = 0.02  # A coefficient is unknown if a direction that the data leave open moves the margins by this much.


@attrs.frozen
class Linear:
    """A generalised linear model (Nelder and Wedderburn 1972), or Cox's for a time to event, with 95% intervals.

    The intervals allow for sampling, for the noise, and for several rows of one user. Without privacy the coefficients
    are those of maximum likelihood, with robust errors.

    Attributes:
        loss: What it minimises: any loss but 'quantile'. The default follows the target.
    """

    loss: Loss | None = None
    keeps_monotone: ClassVar[bool] = True
    roles: ClassVar = (EXPOSURE, SAMPLE_WEIGHT, BASELINE)

    def check(self, schema: Schema, private: bool) -> None:
        if isinstance(self.loss, SetLoss):
            raise HedgerowError("model.loss: this is the loss of a set, for the calibrator 'risk'")
        if traits.Loss.of(self.loss).least_clip:
            raise HedgerowError("model.loss: 'linear' needs a loss with a curvature, which a quantile's lacks")
        check_exposure(self.loss, schema)
        check_part(self.loss, schema, private)
        terms = 1 + sum(max(len(column.categories or ()) - 1, 1) for column in schema.features)
        if (count := terms * max(len(schema.classes or ()) - 1, 1)) > _MOST_COEFFICIENTS:
            raise HedgerowError(
                f"'linear' fits at most {_MOST_COEFFICIENTS:,} coefficients, and these features need {count:,}; "
                "merge rare categories, or use 'gbdt'"
            )

    @one_blas_thread()
    def fit(self, population: Population, task: Task) -> LinearModel:
        schema, earlier = population.schema, task.start
        if schema.further:
            raise HedgerowError("'linear' needs a target of one column, or a time to event")
        if earlier is not None and not (isinstance(earlier, LinearModel) and self.loss in (None, earlier.loss)):
            raise HedgerowError("a warm start of 'linear' needs a linear model with the same loss")
        self.check(schema, population.private)  # Categories that were found may be too many.
        population, weighting = weigh_users(population)
        users = population.portion(population.remaining / (1 + _HEAD_PART * len(task.heads)))
        kind = task.kind or plain_kind(schema)
        summary = kind.summarize(users, _SUMMARY_SHARE)
        loss = earlier.loss if earlier else self.loss or kind.default_loss(schema, summary)
        loss = scaled(summary) if not earlier and (scaled := traits.Loss.of(loss).scaled) else loss
        distributions = count_features(users, range(len(schema.features)), counting_share(users, summary.users), _CUTS)
        outside = _outside(users, loss, summary, distributions)

        census: list[float] = []
        if not users.private:
            census = users.ask(Census(len(distributions)), 0.0, "row count").total.ravel().round().tolist()
        missing = census or [each.missing for each in distributions]
        design = Design.of(schema.features, distributions, missing, measure_scales(users, distributions, summary.users))
        level, offset = loss.start(summary), weighting.offset(loss, summary)
        start: Floats = np.zeros((len(design.chosen), len(level)))
        start[0] = level - np.log(summary.exposure)
        if earlier and users.private:  # Without noise, the answer does not depend on where the search starts.
            start = _carried_over(earlier, design)
            start[0] -= offset
        basis, classes = contrasts(len(level)), schema.classes or ()
        problem = Problem(design, loss, summary, start @ basis, level, bool(classes), BASELINE in schema.context)
        estimate = fit_noisily(problem, users) if users.private else fit_exactly(problem, users, *census[-2:])

        weights = design.spread(design.standardising() @ estimate.applied.reshape(-1, basis.shape[1]) @ basis.T)
        weights[0] += offset
        model = LinearModel(
            design.terms if estimate.support is None else design.held(estimate.support),
            weights,
            loss,
            *_coefficients(problem, estimate, offset + np.zeros(len(level))),
            classes=(*classes, "other")[: len(level)] if len(level) > 1 else (),
            distributions=tuple(map(coarsened, distributions, schema.features)),
            level_error=min(estimate.level_error, problem.level_error) / problem.scale if weighting.known else 1.0,
            outside=outside,
            mean_exposure=summary.exposure if EXPOSURE in schema.context else None,
            heaviest_weight=weighting.heaviest,
        )
        return attrs.evolve(model, further=_heads(model, population, task, summary, distributions))


def _outside(
    users: Population, loss: Loss, summary: TargetSummary, distributions: list[FeatureDistribution]
) -> tuple[str, ...]:
    """The columns that lie mostly beyond their ranges. Looking may take a round trip, unless few are left."""
    rest = users.remaining, users.rounds_left, Hyperparameters(), loss, summary, Forest(loss.start(summary))
    return find_outside(Boosting(users, *rest, np.random.default_rng(0), distributions), kept_rounds=5)


def _carried_over(earlier: LinearModel, design: Design) -> Floats:
    """An earlier model's weights, as those of this design's standardised terms."""
    terms = design.terms
    weights, slopes = terms.rebased(earlier.weights, design.dropped), terms.levels == SLOPE
    weights[0] += (terms.centres - earlier.terms.centres)[terms.features[slopes]] @ weights[slopes]
    return np.linalg.solve(design.standardising(), weights[design.chosen])


def _coefficients(problem: Problem, estimate: Estimate, offset: Floats) -> tuple[Floats, Floats]:
    """The `estimates` and `errors` of a `LinearModel`. The reference of a feature is its first category."""
    design, terms, basis = problem.design, problem.design.terms, contrasts(len(offset))
    fitted = np.isin(np.arange(len(terms.levels)), [*design.chosen, *design.dropped])
    references = [span.start + int(fitted[span].argmax()) for span in terms.spans if terms.levels[span.start] >= 0]
    by_term = reported(terms, design.spread(design.standardising()), references) * fitted[:, None]
    against = np.eye(len(offset))[1:] - np.eye(len(offset))[0] if len(offset) > 1 else np.ones((1, 1))
    matrix, shape = np.kron(by_term, against @ basis), (len(by_term), len(against))
    values = (matrix @ estimate.value).reshape(shape)
    values[0] += against @ offset
    errors = np.sqrt(np.maximum(((matrix @ estimate.covariance) * matrix).sum(axis=1), 1e-300))
    lengths = np.maximum(np.linalg.norm(matrix, axis=1), 1e-300)
    errors[np.abs(matrix @ estimate.unknown).max(axis=1, initial=0) > _UNKNOWN * lengths] = np.inf
    errors = errors.reshape(shape)
    errors[~fitted], errors[references] = np.nan, 0.0
    if problem.hazards:
        values[0], errors[0] = 0.0, np.nan
    return values, errors


@attrs.frozen(eq=False)
class OnErrors:
    """Any statistic, of rows whose target is their residual under a linear model, or its size, up to `reach`."""

    statistic: Statistic
    model: LinearModel
    reach: float
    absolute: bool

    def layout(self) -> Layout:
        return self.statistic.layout()

    def contribute(self, rows: Rows) -> Contribution:
        kept, changed = rows.cache.get(OnErrors, (None, rows))
        if kept != (key := (self.model.weights.tobytes(), self.reach, self.absolute)):
            # Exposure multiplies a head as it does the point.
            errors = rows.target / np.exp(offsets(rows)).ravel() - rows.map_features(self.model.predict)[:, 0]
            errors = np.clip(np.abs(errors) if self.absolute else errors, -self.reach, self.reach)
            context = {role: each for role, each in rows.context.items() if role != EXPOSURE}
            changed = attrs.evolve(rows, target=errors, context=context)
            rows.cache[OnErrors] = key, changed
        return self.statistic.contribute(changed)


def _heads(
    model: LinearModel,
    population: Population,
    task: Task,
    summary: TargetSummary,
    distributions: Sequence[FeatureDistribution],
) -> tuple[Head, ...]:
    """The quantiles or spread that a score asks for. They need no coefficients, so they are boosted on the errors."""
    schema, heads, bare = population.schema, [], attrs.evolve(model, distributions=())
    features = tuple(attrs.evolve(column, monotone=None) for column in schema.features)
    context = {role: each for role, each in schema.context.items() if role not in Linear.roles}
    for index, head in enumerate(task.heads):
        reach, level = float(np.ptp(schema.target.bounds)), None if head == "spread" else head
        reach = min(reach, _FARTHEST * summary.spread / summary.exposure) if population.private else reach
        target = attrs.evolve(schema.target, min=-reach * (level is not None), max=reach, integer=False)
        errors = population.portion(
            population.remaining / (len(task.heads) - index),
            attrs.evolve(schema, features=features, target=target, context=context),
            functools.partial(OnErrors, model=bare, reach=reach, absolute=level is None),
            prefix="spread: " if level is None else "quantile: ",
            purpose=Purpose.INTERVALS,
        )
        loss = head_loss(head, population.private)
        training = Training(errors, Task(task.seed + index), Smooth(), loss, distributions=distributions)
        fitted = training.correct(training.grow())
        heads.append(Head(fitted.trees, fitted.loss, level))
    return tuple(heads)
