"""A forest's mean error, and a noisy metric after each of its trees."""

import attrs
import numpy as np

from hedgerow_core import (
    Contribution,
    Forest,
    HedgerowError,
    Layout,
    Loss,
    Population,
    Purpose,
    Rows,
    Schedule,
    TargetSummary,
)
from hedgerow_plugins.growers.cohorts import allot
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.statistics.counts import row_weights


@attrs.frozen
class MeanError:
    """Each user's weight in two parts: their mean error, and the rest.

    The error is a wrong class or, with a `reach`, the absolute residual as a part of it.
    """

    forest: Forest
    loss: Loss
    reach: float | None = None

    def layout(self) -> Layout:
        return Layout(bound=1.0, width=2)

    def contribute(self, rows: Rows) -> Contribution:
        predictions = self.loss.link(progress.margins(rows, self.forest))
        if self.reach is None:
            error = predictions.argmax(axis=1) != rows.target
        else:
            error = np.minimum(np.abs(predictions[:, 0] - rows.target) / self.reach, 1)
        return Contribution(np.stack([error, 1.0 - error], axis=1) * row_weights(rows, 1)[:, None])


def validate(
    forest: Forest, loss: Loss, cohort: Schedule, depth: int, population: Population, summary: TargetSummary
) -> tuple[float, ...]:
    """Accuracy or mean absolute error, for the rest of the budget. A tree whose cohort is 0 gets NaN.

    Trees that add to different outputs in turn count as one.
    """
    ends = [end for end, tree in enumerate(forest.trees, 1) if tree.output + tree.value.shape[1] == len(forest.base)]
    sizes = [Layer(tree, 0, depth).value(cohort, 0) for tree in range(len(ends))]
    if any(not size >= 0 for size in sizes):
        raise HedgerowError("model.validation_cohort must not be negative")
    asked = [tree for tree, size in enumerate(sizes) if size]
    shares = allot(
        population,
        summary.users,
        population.remaining,
        [("validation", 1.0, sizes[tree]) for tree in asked],
        Purpose.VALIDATION,
    )
    reach = None if population.schema.classes is not None else 6 * summary.spread
    fits = [MeanError(Forest(forest.base, forest.trees[: ends[tree]]), loss, reach) for tree in asked]
    metrics = np.full(len(ends), np.nan)
    for tree, answer in zip(
        asked, population.ask_all(list(zip(fits, shares, strict=True)), "validation", Purpose.VALIDATION), strict=True
    ):
        wrong, right = np.maximum(answer.total.ravel(), 0)
        error = wrong / (wrong + right) if wrong + right else np.nan
        metrics[tree] = 1 - error if reach is None else error * reach
    return tuple(metrics.tolist())
