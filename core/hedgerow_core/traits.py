"""What a plugin may declare beyond its required methods: one record for each kind, with the defaults.

A plugin sets a trait by having a member of that name, and imports nothing from here. `Score.of(plugin)` reads them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import attrs

from hedgerow_core.distribution import FeatureDistribution
from hedgerow_core.schema import Label
from hedgerow_core.tree import Forest

Method: TypeAlias = Callable[..., Any] | None


def _accept(*_: object) -> None:
    """The check of a plugin that works with any spec."""


@attrs.frozen
class _Traits:
    @classmethod
    def of(cls, plugin: object) -> Self:
        """The plugin's own members, and the default of each that it lacks."""
        names: tuple[str, ...] = cls.__match_args__
        return cls(**{name: getattr(plugin, name) for name in names if hasattr(plugin, name)})


@attrs.frozen
class Target(_Traits):
    """The traits of a target kind.

    Attributes:
        check: `check(schema, private)` refuses a spec before any budget is spent.
        train: `train(learner, population, task)` is called in place of `learner.fit`, to add steps around it.
        measure: `measure(population, predictor, users, sizes, **options)` gives private metrics for the rest of the
            budget, in two round trips or, with sample weights, three. `users` is a noisy count, and `sizes(knots)` a
            statistic of the sets' sizes or None. It returns {"metrics": {name: (value, low, high)}}. Without it,
            [evaluation] measures only coverage.
        describe: `describe(schema)` says in a few words what is predicted, such as "a number".
        adjust: `adjust(population, predictor)` gives the predictor moved to fit these users, in place of a shift and a
            stretch of its margins.
    """

    check: Callable[..., None] = _accept
    train: Method = None
    measure: Method = None
    describe: Method = None
    adjust: Method = None


@attrs.frozen
class Learner(_Traits):
    """The traits of a learner. A spec that needs one which it lacks is refused.

    Attributes:
        check: `check(schema, private)` refuses a spec before any budget is spent.
        keeps_monotone: Its point prediction, or the chance of the second class, obeys `Column.monotone`.
        roles: Which of "exposure" and "sample_weight" it reads from `Rows.context`. With "baseline", it fits the
            baseline hazard of a time to event itself.
    """

    check: Callable[..., None] = _accept
    keeps_monotone: bool = False
    roles: tuple[str, ...] = ()


@attrs.frozen
class Grower(_Traits):
    """The traits of a grower.

    Attributes:
        check: `check(schema, private)` refuses a spec before any budget is spent.
        unused: `unused(options)` names the hyperparameters that are set but would have no effect. They are refused.
        sizes_itself: It fits only as much detail as the noise allows, so it is not held to small trees on residuals.
        counts_features: It fills `boosting.distributions` itself, so the learner need not.
        overfits: Without privacy its trees can follow single rows, so the learner stops it early.
    """

    check: Callable[..., None] = _accept
    unused: Callable[..., list[str]] = lambda options: []
    sizes_itself: bool = False
    counts_features: bool = False
    overfits: bool = False


@attrs.frozen
class Loss(_Traits):
    """The traits of a loss.

    Attributes:
        check: `check(schema, private)` refuses a spec before any budget is spent.
        scaled: `scaled(summary)` gives the loss to train with and to save, with options that follow from the target.
        least_clip: The lowest clip that a grower may choose by itself, where a lower one would move the minimum.
        deviance: `deviance(predictions, target)` gives each row's deviance. A loss that has it is least at the mean.
        gradient_bounds: `gradient_bounds(gradients, target)` gives (N, 1): how long each row's gradients could have
            been with another target. Clipping by that length leaves the minimum where it is.
        costs: For the loss of a set, `costs(truth, classes)` gives what leaving out each label adds, which is faster.
    """

    check: Callable[..., None] = _accept
    scaled: Method = None
    least_clip: float = 0.0
    deviance: Method = None
    gradient_bounds: Method = None
    costs: Method = None


@attrs.frozen
class Questions(_Traits):
    """The traits of a question generator.

    Attributes:
        count: How many questions each feature gets. None leaves that to the grower.
        propose: `propose(features, num_questions, population, share, rng)` is called in place of `generate`, for
            questions that follow the data or the seed. It gives thresholds for each of these positions in the schema.
    """

    count: int | None = None
    propose: Method = None


@attrs.frozen
class Predictor(_Traits):
    """The traits of a trained model.

    Attributes:
        heads: What each column after the point prediction holds, as in `Task.heads`.
        loss: The loss that it was trained under.
        forest: Its point prediction is this forest under the loss's link, so it can be exported as trees.
        distributions: The distribution of each feature in training, for explanations and drift.
        explainer: `explainer(distributions)` gives a function from (N, F) features to their `Explanation`.
        cut_off: About the part of the target's mean that lay too far out to be seen. The summary says so.
        level_error: The standard error that noise leaves in the mean prediction, as a part of the target's spread.
        outside: The columns whose values lay mostly beyond their declared ranges.
        mean_exposure: The training rows' mean exposure, against which drift compares later tables.
        heaviest_weight: About the largest sample weight that training saw, which private metrics allow for.
        coefficients: By name, each effect on the margin as {"value": ..., "interval": [low, high]}.
        tariff: A row for each term of a linear model: its "name", "class", "feature", kind of "term" and "category",
            its coefficient's "value" and "interval", the weight that is "applied", the "range" within which a
            number is held, and what a gap "counts_as".
        as_counts: For a time to event, `as_counts(hazards, target)` gives the events expected of rows, and those seen.
        adjustment: What was done to the predictions after training, in words for the summary.
    """

    heads: tuple[float | str, ...] = ()
    loss: Any = None
    forest: Forest | None = None
    distributions: tuple[FeatureDistribution, ...] = ()
    explainer: Method = None
    cut_off: float = 0.0
    level_error: float = 0.0
    outside: tuple[str, ...] = ()
    mean_exposure: float | None = None
    heaviest_weight: float | None = None
    coefficients: Mapping[str, Any] | None = None
    tariff: Sequence[Mapping[str, Any]] | None = None
    as_counts: Method = None
    adjustment: str = ""


@attrs.frozen
class Score(_Traits):
    """The traits of a score.

    Attributes:
        interval: `interval(prediction, threshold)` makes it an `IntervalScore`.
        range: Its lowest and highest value. Private thresholds then start from a finer grid.
        heads: `heads(alpha)` says what each column of a prediction holds: "point", "spread", or a quantile's level.
        validate: `validate(outputs)` refuses outputs that it cannot read, in place of the check for probabilities.
        reads_logits: It gets the logarithms of a model's probabilities.
        uses_draws: If false, no draws are computed, and `u` is empty.
        fit: `fit(sample)` gives the score to calibrate and to save, from held-out users who set no threshold.
        aside: The share of the calibration users that `fit` gets. With 0, `fit` is not called.
        true_class: `true_class(prob, labels, u)` is a faster way to each row's score for its label.
        sets: `sets(prob, u, thresholds)` is a faster way to the classes within each row's threshold.
        prepare: `prepare(population, predictor)` gives the score to calibrate and to save. It may make one round trip
            to the calibration users, for a small part of their budget.
        weights: `weights(target)` gives how much each row counts in calibration and in coverage, from 0 to 1. It is
            for targets that are not always observed.
        table_weights: The same from a whole table's own censoring, for exact figures.
        side: Which ends of its interval are finite: "both", "lower" or "upper".
        assumption: What the guarantee rests on besides exchangeability, as a sentence that is printed after it.
    """

    interval: Method = None
    range: tuple[float, float] = (-math.inf, math.inf)
    heads: Method = None
    validate: Method = None
    reads_logits: bool = False
    uses_draws: bool = True
    fit: Method = None
    aside: float = attrs.Factory(lambda self: 0.25 if self.fit else 0.0, takes_self=True)
    true_class: Method = None
    sets: Method = None
    prepare: Method = None
    weights: Method = None
    table_weights: Method = None
    side: str = "both"
    assumption: str = ""


@attrs.frozen
class Calibrator(_Traits):
    """The traits of a calibrator.

    Attributes:
        check: `check(schema, private, promise)` refuses a spec before any budget is spent.
        supports: What it keeps or reads beyond one alpha: "confidence" and "cover", as does any that returns
            `sample.by(...)`; "alphas", one for each class; "labels", several to a row; and "heavy_tails", noise that is
            not Gaussian. A spec that asks for anything else is refused.
        needs: The roles that it finds in `context`: "group", "weight", "embedding", or any that it names itself.
        calibration_needs: Those of its `needs` that only calibration reads, so that a table to predict may lack them.
        category_needs: Those of its own roles that are categories. They come as positions, and the others as numbers.
        groups: The labels of the role "group", if an option declares them.
    """

    check: Callable[..., None] = _accept
    supports: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    calibration_needs: tuple[str, ...] = ()
    category_needs: tuple[str, ...] = ()
    groups: tuple[Label, ...] | None = None


@attrs.frozen
class Thresholds(_Traits):
    """The traits of a fitted calibrator.

    Attributes:
        guarantee: `guarantee(promise)` gives the `Guarantee` that is printed. Without it, none is.
        bounded: `bounded(promise)` is false if a threshold is infinite. Calibration then warns.
        counts: `counts()` gives each threshold's calibration users, and the standard deviation of that count's noise.
        short_groups: `short_groups(promise)` names the groups that have too few users, and so get full sets.
        loss: The `SetLoss` that it bounds, if that is not a miss.
        update: `update(sample)` gives the thresholds after one more batch of labelled rows.
        outputs: Further outputs by name, each a function of the rows' `Cases` and of any arguments. One that is named
            like an output of the target kind replaces it.
    """

    guarantee: Method = None
    bounded: Callable[..., bool] = lambda promise: True
    counts: Callable[[], list[tuple[float, float]]] = list
    short_groups: Callable[..., list[str]] = lambda promise: []
    loss: Any = None
    update: Method = None
    outputs: Mapping[str, Callable[..., Any]] = attrs.Factory(dict)


@attrs.frozen
class Grouping(_Traits):
    """The traits of a grouping.

    Attributes:
        within: Its word for a group, as in `Guarantee.within`.
    """

    within: str | None = "group"


@attrs.frozen
class Mechanism(_Traits):
    """The traits of a noise mechanism.

    Attributes:
        noise_part: `noise_part(scale, parts)` gives the share of the variance that each site must add, so that so
            many parts are as good as one draw. Secure aggregation needs it.
    """

    noise_part: Method = None


@attrs.frozen
class Backend(_Traits):
    """The traits of a backend.

    Attributes:
        hold: `hold(table)` is a context that lasts the job. It gets the table unread, and yields what `open` gets.
        serve: `serve(site)` answers for a site until it is stopped, for `hedgerow site`.
        make_keys: `make_keys()` makes the keys that it lacks and says what to do with them, for `hedgerow keys`.
    """

    hold: Method = None
    serve: Method = None
    make_keys: Method = None


@attrs.frozen
class Store(_Traits):
    """The traits of a store.

    Attributes:
        fingerprint: `fingerprint()` gives a private number that changes with the rows, which a resumed fit compares.
        federation: The `Federation` of sites that hold its rows. The model's history keeps it.
    """

    fingerprint: Method = None
    federation: Any = None
