"""Which columns have most of their values beyond the range that the spec declares, judged by noisy counts."""

import numpy as np

from hedgerow_core import Boosting, Floats, Purpose
from hedgerow_plugins.statistics.counts import BinCounts
from hedgerow_plugins.trees.grid import Grid

_MOST = 0.4  # A column is reported above this share, which leaves room for noise in a share of one half.
_SUSPECT = 0.35  # A feature is counted only if this share of its values lie in the outer bins of its histogram.
_SLACK = 0.01  # A bound may have been rounded by this part of the range.
_SIGNAL, _MOST_PART = (
    20,
    0.3,
)  # The count aims for this many users per deviation, for at most this part of the rest.
_SURE = 4.5  # Noise reaches this many standard deviations once in 300,000 counts.


def find_outside(boosting: Boosting, kept_rounds: int) -> tuple[str, ...]:
    """The names of such columns. It costs nothing unless the features' histograms give a reason to look."""
    population, summary, target = boosting.population, boosting.summary, boosting.schema.target
    names = [target.name] * (summary.clipped > _MOST and not target.found)
    suspects = {
        j: column
        for j, (column, seen) in enumerate(zip(boosting.schema.features, boosting.distributions, strict=False))
        if column.kind == "number" and not column.found and _outer_share(seen.shares[:-1]) > _SUSPECT
    }
    rounds = population.rounds_left
    if not suspects or (rounds is not None and rounds <= kept_rounds) or (population.private and not kept_rounds):
        return tuple(names)
    bounds = np.array([column.bounds for column in suspects.values()])
    edges = (bounds + _SLACK * np.diff(bounds) * [-1, 1]).astype(np.float32)
    edges[:, 0] = np.nextafter(edges[:, 0], -np.inf)  # A bin includes its upper edge.
    share = 0.0
    if population.private:
        noise = population.noise_multiplier(population.remaining) * (len(suspects) * summary.holders) ** 0.5
        share = population.remaining * min((_SIGNAL * noise / summary.users) ** 2, _MOST_PART)
    question = BinCounts(tuple(suspects), Grid.of(list(edges)))
    answer = population.ask(question, share, "values out of range", Purpose.RANGES)
    for column, (below, inside, above, _) in zip(suspects.values(), answer.total.reshape(-1, 4), strict=True):
        if below + above > _MOST * (below + inside + above) and max(below, above) > _SURE * answer.sigma:
            names.append(column.name)
    return tuple(names)


def _outer_share(shares: Floats) -> float:
    return float((shares[0] + shares[-1]) / (shares.sum() or 1.0))
