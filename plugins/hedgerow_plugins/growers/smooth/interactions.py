"""Stage 3: lattices for what curves cannot express."""

import attrs
import numpy as np

from hedgerow_core import Answer, Floats
from hedgerow_plugins.growers.smooth.draft import Draft, Lattice
from hedgerow_plugins.growers.smooth.gauge import Gauge
from hedgerow_plugins.growers.smooth.marginal import normalised
from hedgerow_plugins.growers.smooth.plan import Plan
from hedgerow_plugins.growers.smooth.shapes import ranks
from hedgerow_plugins.growers.smooth.statistics import HESSIAN_WEIGHT, Candidates, LeafSums
from hedgerow_plugins.growers.smooth.survey import Survey
from hedgerow_plugins.schedules.layers import Layer

_SEARCH_PART = 0.4  # of a lattice's share, if its questions are chosen
_LOOSER = 1.4  # these gradients are not multiplied by shapes, and can take a looser clip
_LEAF_SCALES = np.geomspace(0.004, 0.5, 8)  # in reaches
_MEMORY = 0.8
_BOLDNESS = 1.3
_RATE = 0.9
_LARGEST_STEP = 0.75  # in reaches
_EVEN = 0.4  # the part of the draws that ignores what each feature has done so far
_REPEAT = 0.4  # how much less likely a feature is to be drawn for a lattice that has it already
_LEARN = 0.2


def add_interactions(draft: Draft, survey: Survey, gauge: Gauge, plan: Plan, share: float) -> Draft:
    if not plan.trees:
        return draft
    growth = _Growth(draft, survey, gauge, plan)
    for index in range(plan.trees):
        lattice = growth.lattice(draft, Layer(plan.steps + index, plan.depth, plan.depth), share / plan.trees)
        draft = attrs.evolve(draft, lattices=(*draft.lattices, lattice))
    return draft


class _Growth:
    """What carries over from one lattice to the next: which features matter, and how large leaves tend to be."""

    def __init__(self, draft: Draft, survey: Survey, gauge: Gauge, plan: Plan) -> None:
        self.marginals, self.gauge, self.plan, self.rng = survey.marginals, gauge, plan, gauge.boosting.rng
        self.curves = np.split(draft.curves, np.cumsum(draft.grid.cells)[:-1])
        sizes = np.sqrt([m.mass @ np.square(c).sum(axis=1) for m, c in zip(self.marginals, self.curves, strict=True)])
        self.promise = sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))
        self.scales, self.evidence = _LEAF_SCALES * gauge.reach, np.zeros(len(_LEAF_SCALES))

    def lattice(self, draft: Draft, layer: Layer, share: float) -> Lattice:
        gauge, plan, ask = self.gauge, self.plan, self.gauge.boosting.population.ask
        lattice = Lattice.root(draft.grid, len(draft.shift))
        sums = LeafSums(gauge.residuals(draft, layer, _LOOSER), gauge.hessian_cap, lattice)
        search_share = share * _SEARCH_PART * bool(plan.candidates)
        for _ in range(plan.depth):
            candidates = self._candidates(lattice)
            best, cut = 0, int(self.rng.integers(plan.cuts))
            if plan.candidates:
                search = attrs.evolve(sums, lattice=lattice, candidates=candidates)
                best, cut = self._best_question(search, ask(search, search_share / plan.depth, "interactions"))
            lattice = lattice.deeper(candidates.features[best], candidates.groups[best] > cut)
        sums = attrs.evolve(sums, lattice=lattice)
        rate = _RATE * layer.positive("learning_rate", gauge.boosting.options.learning_rate, 1.0)
        return attrs.evolve(lattice, values=rate * self._leaf_values(sums, ask(sums, share - search_share, "leaves")))

    def _candidates(self, lattice: Lattice) -> Candidates:
        count, size = len(self.promise), self.plan.cuts + 1
        odds = ((1 - _EVEN) * self.promise + _EVEN / count) * _REPEAT ** np.bincount(lattice.features, minlength=count)
        features = np.argsort(self.rng.exponential(size=count) / odds)[: self.plan.candidates or 1]
        groups = np.zeros((len(features), lattice.goes_right.shape[1]), np.int64)
        for row, feature in zip(groups, features, strict=True):
            places = self._places(feature)
            row[: len(places)] = np.clip(places * size + self.rng.uniform(-0.5, 0.5), 0, size - 1)
        return Candidates(features, groups, size)

    def _places(self, feature: int) -> Floats:
        """Each bin's rank. Categories line up roughly by their curve, and a number's missing values go to one end."""
        marginal, curve = self.marginals[feature], self.curves[feature]
        if marginal.column.kind == "category":
            effect = curve @ self.rng.normal(size=curve.shape[1])
            order = np.argsort(effect + self.rng.normal(size=len(effect)) * (effect.std() / 2 or 1.0))
        else:
            order = (np.arange(len(curve)) - self.rng.integers(2)) % len(curve)
        places = np.empty(len(order))
        places[order] = ranks(marginal.mass[order] ** _TEMPER)
        return places

    def _best_question(self, search: LeafSums, answer: Answer) -> tuple[int, int]:
        """The candidate and cut whose two sides differ most over all leaves, once the noise is discounted."""
        assert search.candidates is not None
        size = search.candidates.size
        histograms = answer.total.reshape(len(answer.steps), -1, size, answer.steps.shape[2])
        # Every candidate's histogram adds up to its leaf.
        totals = histograms.sum(axis=2, keepdims=True)
        leaves = totals.mean(axis=1, keepdims=True)
        lefts = np.cumsum(histograms - (totals - leaves) / size, axis=2)[:, :, :-1]
        (left, left_weight), (right, right_weight) = _unpack(search, lefts), _unpack(search, leaves - lefts)
        part = (left_weight + 1e-9) / (left_weight + right_weight + 2e-9)
        contrast, weight = left - part * (left + right), left_weight * (1 - part)
        groups = np.arange(1, size)[:, None]
        noise = (answer.sigma * search.residuals.unit) ** 2 * groups * (size - groups) / size
        gains = (weight * self._posterior_steps(contrast, weight, noise) ** 2).sum(axis=(0, 3))
        best, cut = np.unravel_index(gains.argmax(), gains.shape)

        features, found = search.candidates.features, gains.max(axis=1) - gains.max(axis=1).min()
        if found.any():
            self.promise[features] += _LEARN * (
                self.promise[features].sum() * found / found.sum() - self.promise[features]
            )
        return int(best), int(cut)

    def _leaf_values(self, sums: LeafSums, answer: Answer) -> Floats:
        gradients, weights = _unpack(sums, answer.total[:, 0])
        weights += answer.sigma * sums.hessian_cap / HESSIAN_WEIGHT / 2
        noise = (answer.sigma * sums.residuals.unit) ** 2
        spreads = (weights * self.scales[:, None, None]) ** 2 + self._blur(weights, noise)
        self.evidence = _MEMORY * self.evidence - 0.5 * (gradients**2 / spreads + np.log(spreads)).sum(axis=(1, 2))
        largest = _LARGEST_STEP * self.gauge.reach
        return np.clip(self._posterior_steps(gradients, weights, noise), -largest, largest)

    def _posterior_steps(self, gradients: Floats, weights: Floats, noise: Floats | float) -> Floats:
        """Newton steps, shrunk by a normal prior whose scale explains the recent leaves."""
        variance = (_BOLDNESS * (normalised(self.evidence) @ self.scales)) ** 2
        return np.asarray(-variance * weights * gradients / (variance * weights**2 + self._blur(weights, noise)))

    def _blur(self, weights: Floats, noise: Floats | float) -> Floats:
        return noise + self.gauge.scatter * (_SCATTER * weights + self.gauge.hessian)


_TEMPER, _SCATTER = 0.75, 0.5


def _unpack(sums: LeafSums, totals: Floats) -> tuple[Floats, Floats]:
    """Gradients and Hessians, in the loss's own units."""
    return totals[..., :-1] * sums.residuals.unit, np.maximum(totals[..., -1:], 0) * (sums.hessian_cap / HESSIAN_WEIGHT)
