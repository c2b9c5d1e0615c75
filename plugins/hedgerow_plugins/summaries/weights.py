"""Sample weights and exposure. Neither has declared bounds, so their sizes are estimated privately.

Noise is in proportion to the heaviest weight, so training caps the weights. Two things keep that from bending the
predictions. A class whose weights are of another size is trained in a unit of its own, which multiplies its odds by a
known factor that is undone at the end, as in case-control sampling (Prentice and Pyke 1979). And the correction of the
mean, which needs only a few sums, counts the weights up to a higher cap.
"""

from collections.abc import Callable
from functools import partial

import attrs
import numpy as np

from hedgerow_core import (
    EXPOSURE,
    SAMPLE_WEIGHT,
    Answer,
    Array,
    Contribution,
    Floats,
    HedgerowError,
    Layout,
    Loss,
    Population,
    Predictor,
    Purpose,
    Rows,
    Schema,
    Statistic,
    TargetSummary,
    traits,
)
from hedgerow_core.losses import has_log_link
from hedgerow_plugins.losses.means import Tweedie
from hedgerow_plugins.statistics.counts import RELATIVE_WEIGHT
from hedgerow_plugins.statistics.magnitudes import Magnitudes
from hedgerow_plugins.summaries.tails import best_clip, cut_off

_EDGES = 2.0 ** np.arange(-40, 51)
# A count is repeated with the next share while it leaves doubt. A few heavy weights matter, so they start with more.
_SHARES = {SAMPLE_WEIGHT: (0.06, 0.3), EXPOSURE: (0.01, 0.1, 0.3)}
_CLEAR = 20  # There is doubt with fewer users than this per standard deviation of noise.
_HEAVY_OCTAVES = 14  # A few heavy weights are sought this far above the common ones.
# There, a bin this many deviations high is a reason to count again. After that, it is believed at the second height,
# or at the third if its class has no other.
_HINT, _CONFIRMED, _LIKELY = 2.8, 4.0, 3.0
_RUN, _SURE = 2.0, 5.0  # Neighbouring bins count if each is this many deviations high, and together this many.
_TRAINING_NOISE = 15  # Training's many sums are as noisy as one with this many times the whole budget's noise.
_ALIKE = 0.5  # Classes share a unit if their weights' geometric means are within this many octaves.
_WHOLE = 0.03  # A cap that takes less than this part of the weights' sum leaves them as good as whole.
_HEADROOM = 1.15  # The weights of a bin lie to both sides of its typical one.
_MOST_REPEATS = 1000.0


@attrs.frozen(eq=False)
class OnWeights:
    """Any statistic, of rows that count for their sample weight over a unit, and for `most` at the most.

    There is one of the `units` for all rows, or one for each class.
    """

    statistic: Statistic
    units: tuple[float, ...]
    most: float = 1.0

    def layout(self) -> Layout:
        layout = self.statistic.layout()
        return attrs.evolve(layout, bound=layout.bound * self.most)

    def contribute(self, rows: Rows) -> Contribution:
        kept, changed = rows.cache.get(OnWeights, (None, rows))
        if kept != (key := (self.units, self.most)):
            units = np.take(self.units, rows.target.astype(np.intp)) if len(self.units) > 1 else self.units[0]
            weights = np.minimum(rows.context[SAMPLE_WEIGHT] / units, self.most)
            changed = attrs.evolve(rows, context=rows.context | {RELATIVE_WEIGHT: weights})
            rows.cache[OnWeights] = key, changed
        return self.statistic.contribute(changed)


@attrs.frozen(eq=False)
class ByClass:
    """A statistic that puts rows in nodes, with its own run of those nodes for each of the `classes`."""

    statistic: Statistic
    classes: int

    def layout(self) -> Layout:
        layout = self.statistic.layout()
        return attrs.evolve(layout, nodes=layout.nodes * self.classes)

    def contribute(self, rows: Rows) -> Contribution:
        part, nodes = self.statistic.contribute(rows), self.statistic.layout().nodes
        assert part.node is not None
        return attrs.evolve(part, node=np.where(part.node < 0, -1, part.node + nodes * rows.target.astype(np.intp)))


@attrs.frozen(eq=False)
class Weighting:
    """What private training does to the sample weights. The default does nothing.

    Attributes:
        units: The weight that counts as 1, and is training's cap: one for all rows, or one for each class.
        totals: (M, 2): weights in those units, and how many users have about each.
        known: False if a class may have weights of its own, but has too few users to show them.
        heaviest: The upper end of the highest bin of weights that was seen.
    """

    units: tuple[float, ...] = ()
    totals: Floats = attrs.Factory(lambda: np.ones((1, 2)))
    known: bool = True
    heaviest: float | None = None

    @property
    def is_whole(self) -> bool:
        """Whether the cap takes next to nothing."""
        return cut_off(self.totals, 1) < _WHOLE * float(self.totals.prod(axis=1).sum())

    def loosened(self, statistic: Statistic, noise: float) -> Statistic:
        """The statistic under the cap that suits a single sum with this much noise."""
        return statistic if self.is_whole else OnWeights(statistic, self.units, best_clip(self.totals, noise, 1))

    def offset(self, loss: Loss, summary: TargetSummary) -> Floats | float:
        """What to add to the margins to undo the classes' units."""
        if len(self.units) < 2:
            return 0.0
        shares = summary.mean * self.units
        return loss.start(attrs.evolve(summary, mean=shares / shares.sum())) - loss.start(summary)


def weigh_users(population: Population) -> tuple[Population, Weighting]:
    """The population with the rest of its budget, in which `row_weights` takes in the sample weights, if there are any.

    Under privacy the heaviest weight that many users have counts as 1, and no row counts for more. Without, a weight
    counts as that many copies of its row, unless the weights' mean is below 1 or is huge: then they are scaled.
    """
    if SAMPLE_WEIGHT not in population.schema.context:
        return population, Weighting()
    if population.private:
        weighting = _weighting(population)
        through = partial(OnWeights, units=weighting.units)
    else:
        weighting, ((sizes, counts),) = Weighting(), (each.T for each in _measure(population, SAMPLE_WEIGHT)[0])
        mean = float(np.average(sizes, weights=counts))
        unit = mean / float(np.clip(mean, 1, _MOST_REPEATS))
        through = partial(OnWeights, units=(unit,), most=2 * float(sizes[-1]) / unit)
    return population.portion(population.remaining, through=through), weighting


def weighing(population: Population, predictor: Predictor) -> Callable[[Statistic], Statistic]:
    """What makes a statistic count any sample weights. The heaviest that training saw counts as 1."""
    if SAMPLE_WEIGHT not in population.schema.context:
        return lambda statistic: statistic
    heaviest = traits.Predictor.of(predictor).heaviest_weight or _heaviest(_measure(population, SAMPLE_WEIGHT)[0])
    return partial(OnWeights, units=(heaviest,))


def _heaviest(histograms: list[Floats]) -> float:
    return float(_EDGES[np.searchsorted(_EDGES[:-1], np.vstack(histograms)[:, 0].max())])


def _weighting(population: Population) -> Weighting:
    """Classes whose weights are like the commonest's share a unit, since unequal caps would bend their odds."""
    histograms, sigma = _measure(population, SAMPLE_WEIGHT, len(population.schema.classes or ()) or 1)
    users = np.array([each[:, 1].sum() for each in histograms])
    noise = _TRAINING_NOISE * population.noise_multiplier(population.remaining)

    def unit(totals: Floats) -> float:
        count = float(totals[:, 1].sum())
        cap = best_clip(totals, noise * count / users.sum(), float(totals[:, 0].min()))
        return float(_HEADROOM * 2 ** (2 * sigma / count) * cap)  # Fewer users show a weight's size less exactly.

    own = _differ(histograms, users)
    common = unit(np.vstack([each for each, differs in zip(histograms, own, strict=True) if not differs]))
    units = tuple(unit(each) if differs else common for each, differs in zip(histograms, own, strict=True))
    totals = np.vstack([each / np.array([size, 1.0]) for each, size in zip(histograms, units, strict=True)])
    return Weighting(units if own.any() else (common,), totals, not _hides_weights(histograms), _heaviest(histograms))


def _differ(histograms: list[Floats], users: Floats) -> Array:
    """For each class, whether its weights are seen to be of another size than the commonest class's."""
    octaves = np.array([np.log2(each[:, 0]) @ each[:, 1] for each in histograms]) / np.maximum(users, 1e-9)
    return np.asarray((users > 0) & (np.abs(octaves - octaves[users.argmax()]) > _ALIKE))


def _hides_weights(histograms: list[Floats]) -> bool:
    """Whether a class is unseen, and the others are too few or too unlike to say what its weights are."""
    users = np.array([each[:, 1].sum() for each in histograms])
    return not users.all() and bool(np.count_nonzero(users) < 2 or _differ(histograms, users).any())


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
    (totals,), _ = _measure(population, EXPOSURE)
    return float(np.average(totals[:, 0], weights=totals[:, 1]))


def _measure(population: Population, role: str, classes: int = 1) -> tuple[list[Floats], float]:
    """A histogram of a context column for each class, and the noise of its counts.

    Each is (M, 2): typical values in rising order, and how many users have about each.
    """
    question, answers = Magnitudes(_EDGES, role), []
    for share in _SHARES[role]:
        asked = ByClass(question, classes) if classes > 1 else question
        answers.append(population.ask(asked, share * population.remaining, f"{role} counts", Purpose.RANGES))
        precisions = np.array([(answer.sigma or 1.0) ** -2 for answer in answers])
        pooled = np.average([answer.total for answer in answers], axis=0, weights=precisions)
        sigma = population.private / float(precisions.sum()) ** 0.5
        read = [question.read(Answer(part, 1.0, sigma)) for part in pooled.reshape(classes, -1)]
        sizes, noisy = np.array(read)[:, :, 0].transpose(1, 0, 2)
        counts, hint = np.array([_clear_runs(each, sigma) for each in noisy]), False
        if role == SAMPLE_WEIGHT and sigma and counts.any():
            above = np.arange(counts.shape[1]) - counts.sum(axis=0).argmax()
            heights = noisy / sigma * (counts == 0) * (above >= 0) * (above <= _HEAVY_OCTAVES)
            needed = np.where(counts.any(axis=1, keepdims=True), _CONFIRMED, _LIKELY) if answers[1:] else np.inf
            counts += noisy * (heights > needed) * (heights == heights.max(axis=1, keepdims=True))
            hint = heights.max() > _HINT
        histograms = [np.column_stack(pair)[pair[1] > 0] for pair in zip(sizes, counts, strict=True)]
        if (users := counts.sum()) > _CLEAR * sigma and not hint and not _hides_weights(histograms):
            break
    if not users:
        name = population.schema.context[role][0].name
        raise HedgerowError(f"data.{role}: too few users have {name!r} above zero to find its size")
    return histograms, sigma


def _clear_runs(counts: Floats, sigma: float) -> Floats:
    """The counts of those runs of high bins that noise cannot explain, and zero elsewhere."""
    high = counts > _RUN * sigma
    runs = np.cumsum(~high)
    clear = np.bincount(runs, counts * high) > _SURE * sigma * np.sqrt(np.bincount(runs, high))
    return np.asarray(counts * high * clear[runs])
