"""Which questions a tree's next layer may ask."""

from collections.abc import Sequence

import numpy as np

from hedgerow_core import Floats, Ints
from hedgerow_plugins.growers.smooth.marginal import Marginal, ranks
from hedgerow_plugins.growers.smooth.model import BinnedModel, ObliviousTree
from hedgerow_plugins.growers.smooth.statistics import Candidates

_EVEN = 0.4  # the part of the draws that ignores importance, since a feature may matter only beside another
_MEMORY = 0.7  # the part of their importance that candidates keep after a search
_FOLLOWING = 2.0  # the odds of the features that the last trees gained from, beside the others' 1
_CHANCE = 10.0  # a gain counts half if it is the noise of this many terms
_MASS_POWER = 0.75  # a power of the masses, below 1 so that tails get questions too


class Proposals:
    """Random features and cuts. A feature promises more if its curve is large, or it did well in searches or trees."""

    def __init__(self, model: BinnedModel, marginals: Sequence[Marginal], rng: np.random.Generator) -> None:
        self._marginals, self._rng = marginals, rng
        self._curves = model.by_feature()
        sizes = np.sqrt([m.mass @ np.square(c).sum(axis=1) for m, c in zip(marginals, self._curves, strict=True)])
        self._credit, self._chance = np.zeros(len(sizes)), 1.0
        self._importance = sizes / (sizes.sum() or 1.0)

    def draw(self, tree: ObliviousTree, count: int, cuts: int) -> Candidates:
        total, size = len(self._importance), cuts + 1
        odds = (1 - _EVEN) * self._importance + _EVEN / total
        odds += _FOLLOWING * self._credit / (self._credit.sum() + self._chance)
        features = np.argsort(self._rng.exponential(size=total) / odds)[:count]
        groups = np.zeros((len(features), tree.goes_right.shape[1]), np.int64)
        for row, feature in zip(groups, features, strict=True):
            places = self._places(feature)
            row[: len(places)] = places * size + self._rng.uniform(-0.5, 0.5)
        return Candidates(features, groups.clip(0, cuts), size)

    def reward(self, features: Ints, gains: Floats) -> None:
        """The candidates share out some of their importance by how far each beat the worst."""
        if (leads := gains - gains.min()).any():
            earned = self._importance[features].sum() * leads / leads.sum()
            self._importance[features] = _MEMORY * self._importance[features] + (1 - _MEMORY) * earned

    def credit(self, features: Ints, relevance: Floats, noise: float) -> None:
        """What a tree's features explained together. One tree seldom takes all of an interaction."""
        self._credit *= _MEMORY
        np.add.at(self._credit, features, relevance)
        self._chance = _CHANCE * noise

    def _places(self, feature: int) -> Floats:
        """Each bin's rank. Categories line up roughly by their curve, and a number's missing values go to one end."""
        marginal, curve = self._marginals[feature], self._curves[feature]
        if marginal.column.kind == "category":
            effect = curve @ self._rng.normal(size=curve.shape[1])
            order = np.argsort(effect + self._rng.normal(size=len(effect)) * (effect.std() / 2 or 1.0))
        else:
            order = (np.arange(len(curve)) - self._rng.integers(2)) % len(curve)
        places = np.empty(len(order))
        places[order] = ranks(marginal.mass[order] ** _MASS_POWER)
        return places
