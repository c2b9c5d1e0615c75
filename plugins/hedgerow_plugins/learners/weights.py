"""Sample weights and exposure. Neither has declared bounds, so their sizes are bought."""

import warnings
from functools import partial

import attrs
import numpy as np

from hedgerow_core import (
    EXPOSURE,
    SAMPLE_WEIGHT,
    Contribution,
    Floats,
    HedgerowError,
    HedgerowWarning,
    Layout,
    Loss,
    Population,
    Purpose,
    Rows,
    Schema,
    Statistic,
    has_log_link,
)
from hedgerow_plugins.learners.tails import best_clip, cut_off, denoise
from hedgerow_plugins.losses.means import Tweedie
from hedgerow_plugins.statistics.counts import RELATIVE_WEIGHT
from hedgerow_plugins.statistics.magnitudes import Magnitudes

_EDGES = 2.0 ** np.arange(-40, 51)
_SHARES = (0.01, 0.1, 0.3)  # a count is repeated with the next of these while it is too noisy
_CLEAR = {SAMPLE_WEIGHT: 150, EXPOSURE: 20}  # users per deviation of noise; a few heavy weights matter
_TRAINING_NOISE = 15  # training's many sums are as noisy as one with this many times the whole budget's noise
_NOTABLE = 0.1  # the part of all weight that the cap must take away for a warning
_HEADROOM = 1.15  # the weights of a bin lie to both sides of its typical one
_MOST_REPEATS = 1000.0


@attrs.frozen(eq=False)
class Weighted:
    """Any statistic, of rows that count for their sample weight over `unit`, and for `most` at the most."""

    statistic: Statistic
    unit: float
    most: float = 1.0

    def layout(self) -> Layout:
        layout = self.statistic.layout()
        return attrs.evolve(layout, bound=layout.bound * self.most)

    def contribute(self, rows: Rows) -> Contribution:
        kept, changed = rows.cache.get(Weighted, (None, rows))
        if kept != (key := (self.unit, self.most)):
            weights = np.minimum(rows.context[SAMPLE_WEIGHT] / self.unit, self.most)
            changed = attrs.evolve(rows, context=rows.context | {RELATIVE_WEIGHT: weights})
            rows.cache[Weighted] = key, changed
        return self.statistic.contribute(changed)


def with_weights(population: Population) -> Population:
    """The population with the rest of its budget, in which `row_weights` takes in the sample weights, if there are any.

    Under privacy the heaviest weight that many users have counts as 1, and no row counts for more. Without, a weight
    counts as that many copies of its row, unless the weights' mean is below 1 or is huge: then they are scaled.
    """
    if SAMPLE_WEIGHT not in population.schema.context:
        return population
    sizes, counts = _measure(population, SAMPLE_WEIGHT)
    if population.private:
        noise = _TRAINING_NOISE * population.noise_multiplier(population.remaining)
        cap = best_clip(totals := np.column_stack([sizes, counts]), noise, float(sizes[0]))
        if (part := cut_off(totals, cap) / float(sizes @ counts)) > _NOTABLE:
            message = f"sample weights above {cap:.3g} count as that, which takes about {part:.0%} off their sum"
            warnings.warn(f"{message}; so few users hold them that they would drown in noise", HedgerowWarning, 2)
        through = partial(Weighted, unit=_HEADROOM * cap)
    else:
        mean = float(np.average(sizes, weights=counts))
        unit = mean / float(np.clip(mean, 1, _MOST_REPEATS))
        through = partial(Weighted, unit=unit, most=2 * float(sizes[-1]) / unit)
    return population.portion(population.remaining, through=through)


def check_exposure(loss: Loss | None, schema: Schema) -> None:
    """Refuse exposure with a loss, or a target, whose mean it cannot multiply."""
    if EXPOSURE in schema.context:
        if schema.target.kind != "number" or (loss is not None and not has_log_link(loss)):
            raise HedgerowError("data.exposure needs a numeric target and a loss with a log link, such as 'poisson'")
        if loss is None:
            Tweedie().check(schema, False)


def mean_exposure(population: Population) -> float:
    """The rows' mean exposure, or 1 if they have none."""
    if EXPOSURE not in population.schema.context:
        return 1.0
    sizes, counts = _measure(population, EXPOSURE)
    return float(np.average(sizes, weights=counts))


def _measure(population: Population, role: str) -> tuple[Floats, Floats]:
    """Typical values of a context column, in rising order, and how many users have about each."""
    question = Magnitudes(_EDGES, role)
    for share in _SHARES:
        answer = population.ask(question, share * population.remaining, f"{role} counts", Purpose.RANGES)
        (sizes, _), (counts, _) = question.read(answer)
        counts = denoise(counts, answer.sigma) if population.private else counts
        if counts.sum() > (_CLEAR[role] * answer.sigma if share == _SHARES[0] else 0):
            return sizes[counts > 0], counts[counts > 0]
    name = population.schema.context[role][0].name
    raise HedgerowError(f"data.{role}: too few users have {name!r} above zero to find its size")
