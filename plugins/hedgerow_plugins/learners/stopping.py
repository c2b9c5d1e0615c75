"""Early stopping without privacy. Exact trees can follow single rows, and with weak signal do worse than a constant."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice

import attrs
import numpy as np

from hedgerow_core import Boosting, Contribution, Floats, Forest, Grower, Layout, Loss, Rows, Statistic, Tree
from hedgerow_plugins.kernels.draws import row_draws
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.statistics.counts import RELATIVE_WEIGHT, row_weights
from hedgerow_plugins.trees.predictor import BoostedTrees

_FOLDS = 4
_STRIDE = 4  # boosting steps between two looks at the held-out rows
_PATIENCE = 6  # looks without a gain
_SHALLOW = 3  # the depth to try if the grower's own overfits
_FEWEST_USERS = 100  # fewer cannot tell what is best
# These count the users whose target is not the commonest, since it is they who hold the signal.
_ONE_FOLD = 10_000  # from here on, one fold is enough to tell
_MOST_USERS = 50_000  # with more, a hundred trees hardly overfit
_HELD_OUT = "held_out"


@attrs.frozen(eq=False)
class WithoutFold:
    """Any statistic, of rows among which one fold has no weight.

    Folds follow the users' ids if `by_user`, and else the rows' features, so that neither order nor copies matter.
    """

    statistic: Statistic
    fold: int
    by_user: bool

    def layout(self) -> Layout:
        return self.statistic.layout()

    def contribute(self, rows: Rows) -> Contribution:
        kept, changed = rows.cache.get(WithoutFold, (None, rows))
        if kept != self.fold:
            halves = np.column_stack(np.divmod(rows.user, np.uint64(2**32))).astype(np.float64)
            identity = halves if self.by_user else np.column_stack([rows.features, rows.target])
            held, weights = (row_draws(identity, 0, 0) * _FOLDS).astype(int) == self.fold, row_weights(rows, np.inf)
            context = rows.context | {RELATIVE_WEIGHT: weights * ~held, _HELD_OUT: weights * held}
            rows.cache[WithoutFold] = self.fold, (changed := attrs.evolve(rows, context=context))
        return self.statistic.contribute(changed)


@attrs.frozen(eq=False)
class HeldOutChange:
    """How much the `last` trees of a forest changed the held-out rows' loss, in `unit`s: by the trapezoid rule."""

    forest: Forest
    last: int
    loss: Loss
    unit: float

    def layout(self) -> Layout:
        return Layout(1.0, resolution=2**20, exact_only=True)

    def contribute(self, rows: Rows) -> Contribution:
        held, changes = np.flatnonzero(rows.context[_HELD_OUT]), np.zeros((len(rows), 1))
        added = Forest(np.zeros_like(self.forest.base), self.forest.trees[-self.last :])
        steps, after = BoostedTrees(added, self.loss).margins(rows.features[held]), progress.margins(rows, self.forest)
        ends = [self.loss.gradients(after[held] - back, rows.target[held])[0] for back in (steps, 0)]
        changes[held, 0] = ((ends[0] + ends[1]) * steps).sum(axis=1) * rows.context[_HELD_OUT][held] / (2 * self.unit)
        return Contribution(changes)


def grow_until_overfitted(grower: Grower, boosting: Boosting) -> Iterator[Tree]:
    """The grower's trees, up to the number that is best in cross-validation, and shallower ones if those do better.

    If one fold shows that the last trees still help, the others are not tried. A spec that sets `trees` gets them all.
    """
    options, summary = boosting.options, boosting.summary
    users = summary.users * (1 - (summary.zeros if boosting.schema.classes is None else float(summary.mean.max())))
    if options.trees or boosting.rounds is not None or summary.users < _FEWEST_USERS or users > _MOST_USERS:
        return grower.grow(boosting)
    first = _held_out_losses(grower, boosting, 0)
    if len(first) - 1 - first.argmin() < _PATIENCE // 2:
        return grower.grow(boosting)
    folds = range(min(math.ceil(_ONE_FOLD / max(users, 1)), _FOLDS))
    shallow = attrs.evolve(boosting, options=attrs.evolve(options, depth=options.depth or _SHALLOW))
    trials = {boosting: [first, *(_held_out_losses(grower, boosting, fold) for fold in folds[1:])]}
    if options.depth is None:
        trials[shallow] = [_held_out_losses(grower, shallow, fold) for fold in folds]
    losses = {each: _summed(curves) for each, curves in trials.items()}
    best = min(losses, key=lambda each: losses[each].min())
    return islice(grower.grow(best), int(losses[best].argmin()) * _STRIDE * len(boosting.start.base))


def _held_out_losses(grower: Grower, boosting: Boosting, fold: int) -> Floats:
    """The fold's loss after every `_STRIDE` steps on the other folds, less its loss at the start."""
    through = partial(WithoutFold, fold=fold, by_user=boosting.schema.user is not None)
    population = boosting.population.portion(boosting.share, through=through)
    trees = grower.grow(attrs.evolve(boosting, population=population, rng=np.random.default_rng(fold)))
    forest, losses, (gradient, hessian) = boosting.start, [0.0], boosting.loss.scales(boosting.summary)
    while len(losses) - np.argmin(losses) <= _PATIENCE and (added := tuple(islice(trees, _STRIDE * len(forest.base)))):
        forest = Forest(forest.base, (*forest.trees, *added))
        change = HeldOutChange(forest, len(added), boosting.loss, gradient**2 / hessian)
        losses.append(losses[-1] + float(population.ask(change, 0.0, "early stopping").total.sum()))
    return np.array(losses)


def _summed(folds: list[Floats]) -> Floats:
    """A fold that stopped early is taken to stay where it was."""
    longest = max(map(len, folds))
    return np.asarray(np.sum([np.pad(each, (0, longest - len(each)), "edge") for each in folds], axis=0))
