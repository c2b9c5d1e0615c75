"""The few facts that training starts from, bought through the gate."""

import numpy as np

from hedgerow_core import Population, TargetSummary
from hedgerow_plugins.growers.smooth.survey import survey_target
from hedgerow_plugins.statistics.counts import SIZES, Count, TargetSums, UserSizes, sure_sizes

_COVERED = 0.9  # the share of users whose rows all count in full


def buy_summary(population: Population, share: float) -> TargetSummary:
    """Spend `share` on each of: the users' sizes, if there is a user column, and the target.

    Under privacy a numeric target may take more for a histogram, and its median stands in for its mean.
    """
    users, row_cap = _sizes(population, share) if population.schema.user else (0.0, 1.0)
    if (classes := population.schema.classes) is not None:
        answer = population.ask(Count(row_cap, max(len(classes), 2)), share, "class counts")
        counts = answer.total.ravel()
        rows, floored = max(float(counts.sum()), 1.0), np.maximum(counts, max(answer.sigma, 0.5))
        return TargetSummary(max(users, rows / row_cap), rows, row_cap, floored / floored.sum(), 1.0)

    if population.private:
        answer = population.ask(Count(row_cap), share / 2, "row count")
        rows = max(float(answer.total.sum()), 2 * answer.sigma, 1.0)
        users = max(users, rows / row_cap)
        centre, spread = survey_target(population, users, 3 * share)
        return TargetSummary(users, rows, row_cap, np.array([centre]), spread)

    low, high = population.schema.target.bounds
    mean, reach = (low + high) / 2, (high - low) / 2 or 1.0
    # The second pass measures from the first one's mean, which makes its distances the spread.
    for _ in range(2):
        answer = population.ask(TargetSums(mean, reach, row_cap), 0.0, "target mean")
        above, below, _ = answer.total.ravel()
        rows = max(float(answer.total.sum()), 1.0)
        spread = reach * max(float(above + below), answer.unit * rows) / rows
        mean, reach = float(np.clip(mean + reach * (above - below) / rows, low, high)), 2 * reach
    return TargetSummary(max(users, rows / row_cap), rows, row_cap, np.array([mean]), spread)


def _sizes(population: Population, share: float) -> tuple[float, float]:
    below = np.cumsum(sure_sizes(population.ask(UserSizes(), share, "rows per user")))
    cap = SIZES[np.searchsorted(below, below[-1] * (_COVERED if population.private else 1))]
    return float(below[-1]), float(cap)
