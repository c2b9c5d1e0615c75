"""Early stopping without privacy. Exact trees can follow single rows, and with weak signal do worse than a constant."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import islice

import attrs
import numpy as np

from hedgerow_core import (
    Boosting,
    Contribution,
    Floats,
    Forest,
    Grower,
    Layout,
    Loss,
    Rows,
    Statistic,
    Tree,
)
from hedgerow_core.privacy.split import split_users
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.statistics.counts import RELATIVE_WEIGHT, row_weights

_FOLDS = 4
_STRIDE = 4  # The held-out loss is measured after every so many boosting steps.
_PATIENCE = 6  # A trial ends after this many measurements without a gain.
_SHALLOW = 3  # This depth is tried if the grower's own overfits.
_FEWEST_USERS = 100  # Fewer cannot tell what is best.
# The next three count the users whose target is not the commonest.
_MEMORISED = 1500  # So few are soon learnt by heart, and then the last trees gain little even on noise.
_ONE_FOLD = 10_000  # From here on, one fold is enough to tell.
_MOST_USERS = 50_000  # With more, a hundred trees hardly overfit.
_LATE_GAIN = 0.05  # The last quarter of the trees may have this part of all gain. On pure noise it has 0.1 to 0.2.
_HELD_OUT = "held_out"


@attrs.frozen(eq=False)
class WithoutFold:
    """Any statistic, of rows among which one fold of the users has no weight or, if `inverted`, only that fold has."""

    statistic: Statistic
    fold: int
    inverted: bool = False

    def layout(self) -> Layout:
        # Without a user column a fold follows positions, which one row more would all change.
        return attrs.evolve(self.statistic.layout(), exact_only=True)

    def contribute(self, rows: Rows) -> Contribution:
        kept, changed = rows.cache.get(WithoutFold, (None, rows))
        if kept != (key := (self.fold, self.inverted)):
            held = split_users(rows.user, [1 / _FOLDS] * (_FOLDS - 1), Secret.from_seed(0)) == self.fold
            held, weights = held != self.inverted, row_weights(rows, np.inf)
            context = rows.context | {RELATIVE_WEIGHT: weights * ~held, _HELD_OUT: weights * held}
            rows.cache[WithoutFold] = key, (changed := attrs.evolve(rows, context=context))
        return self.statistic.contribute(changed)


@attrs.frozen(eq=False)
class LossChange:
    """How much the `last` trees of a forest changed the loss, in `unit`s, by the trapezoid rule.

    It is that of the held-out rows, if some are.
    """

    forest: Forest
    last: int
    loss: Loss
    unit: float

    def layout(self) -> Layout:
        return Layout(1.0, resolution=2**20, exact_only=True)

    def contribute(self, rows: Rows) -> Contribution:
        weights = rows.context[_HELD_OUT] if _HELD_OUT in rows.context else row_weights(rows, np.inf)
        held, changes = np.flatnonzero(weights), np.zeros((len(rows), 1))
        # These rows keep margins of their own, or they and the grower would each make the other start over.
        own = rows.cache[LossChange] = rows.cache.get(LossChange) or rows.take(held)
        before = progress.margins(own, Forest(self.forest.base, self.forest.trees[: -self.last])).copy()
        after = progress.margins(own, self.forest)
        slopes = sum(self.loss.gradients(margins, own.target)[0] for margins in (before, after))
        changes[held, 0] = (slopes * (after - before)).sum(axis=1) * weights[held] / (2 * self.unit)
        return Contribution(changes)


def grow_until_overfitted(grower: Grower, boosting: Boosting) -> Iterable[Tree]:
    """The grower's trees, up to the number that is best in cross-validation, and shallower ones if those do better.

    Trials take time, so none is made while the first trees gain far more than the last, nor a second once one fold
    shows that the last still help. A spec that sets `trees` gets them all.
    """
    options, start, users = boosting.options, boosting.start, _informative_users(boosting)
    trees: Iterable[Tree] = grower.grow(boosting)
    if options.trees or not may_overfit(boosting) or not (folds := folds_for(boosting)):
        return trees
    if users > _MEMORISED:
        forest = Forest(start.base, (*start.trees, *(trees := tuple(trees))))
        whole, late = (_change(boosting, forest, last) for last in (len(trees), len(trees) // 4))
        if late >= _LATE_GAIN * whole:
            return trees
    first = _held_out_losses(grower, boosting, 0)
    if len(first) - 1 - first.argmin() < _PATIENCE // 2:
        return trees
    losses = _summed([first, *(_held_out_losses(grower, boosting, fold) for fold in folds[1:])])
    if options.depth is None:
        shallow = attrs.evolve(boosting, options=attrs.evolve(options, depth=_SHALLOW))
        if (others := _summed([_held_out_losses(grower, shallow, fold) for fold in folds])).min() < losses.min():
            return islice(grower.grow(shallow), int(others.argmin()) * _STRIDE * len(start.base))
    return islice(trees, int(losses.argmin()) * _STRIDE * len(start.base))


def may_overfit(boosting: Boosting) -> bool:
    """Whether the sums are exact, and of so few users that a flexible model can learn them by heart."""
    return not boosting.population.private and _informative_users(boosting) <= _MOST_USERS


def folds_for(boosting: Boosting) -> range:
    """The folds to hold out in turn. There are none if the users are too few, or round trips are capped."""
    if boosting.rounds is not None or boosting.summary.users < _FEWEST_USERS:
        return range(0)
    return range(min(math.ceil(_ONE_FOLD / max(_informative_users(boosting), 1)), _FOLDS))


def without_fold(boosting: Boosting, fold: int) -> Boosting:
    """The same training, on the other folds. Exact sums cost nothing, so it leaves the whole share for the real one."""
    population = boosting.population.portion(0.0, through=partial(WithoutFold, fold=fold))
    return attrs.evolve(boosting, population=population, share=population.remaining, rng=np.random.default_rng(fold))


def _informative_users(boosting: Boosting) -> float:
    """The signal comes mostly from the users whose target is not the commonest."""
    summary = boosting.summary
    return summary.users * (1 - (float(summary.mean.max()) if boosting.schema.classes else summary.zeros))


def _change(boosting: Boosting, forest: Forest, last: int) -> float:
    gradient, hessian = boosting.loss.scales(boosting.summary)
    question = LossChange(forest, last, boosting.loss, gradient**2 / hessian)
    return float(boosting.population.ask(question, 0.0, "early stopping").total.sum())


def _held_out_losses(grower: Grower, boosting: Boosting, fold: int) -> Floats:
    """The fold's loss after every `_STRIDE` steps on the other folds, less its loss at the start."""
    trial = without_fold(boosting, fold)
    trees, forest, losses = grower.grow(trial), boosting.start, [0.0]
    while len(losses) - np.argmin(losses) <= _PATIENCE and (added := tuple(islice(trees, _STRIDE * len(forest.base)))):
        forest = Forest(forest.base, (*forest.trees, *added))
        losses.append(losses[-1] + _change(trial, forest, len(added)))
    return np.array(losses)


def _summed(folds: list[Floats]) -> Floats:
    """A fold that stopped early is taken to stay where it was."""
    longest = max(map(len, folds))
    return np.asarray(np.sum([np.pad(each, (0, longest - len(each)), "edge") for each in folds], axis=0))
