"""How much a model can know of its training rows. Drift is only what goes beyond that."""

import math
from typing import Self

import attrs
import numpy as np

from hedgerow.storage.contents import ModelContents
from hedgerow_core import SAMPLE_WEIGHT, FeatureDistribution, Floats, Rows, traits

_NOISE_AT_EPSILON_ONE = 4  # about the noise in one count that takes the whole budget
_CAPPED = 100  # Training caps the weights of no more users than this many times that noise.


@attrs.frozen(eq=False)
class Baseline:
    """The features' noisy `distributions`, the `noise` in a count that takes the whole budget, and the `sites`.

    The distributions count each row by its sample weight. For a table that lacks those, no weight is taken to be more
    than `imbalance` times below their mean, which holds for weights that balance the classes.
    """

    distributions: tuple[FeatureDistribution, ...]
    noise: float
    sites: int = 1
    imbalance: int = 1

    @classmethod
    def of(cls, model: ModelContents) -> Self | None:
        """None for a model that keeps no distributions, such as an imported one."""
        if not (distributions := traits.Predictor.of(model.predictor).distributions):
            return None
        noise = _NOISE_AT_EPSILON_ONE / float(model.spec.get("privacy", {}).get("epsilon", math.inf))
        federation = next((job.federation for job in model.privacy.jobs if job.federation), None)
        sites, honest = (len(federation.sites), federation.honest) if federation else (1, 1)
        imbalance = max(len(model.schema.classes or ()), 2) if SAMPLE_WEIGHT in model.schema.context else 1
        return cls(distributions, noise * (sites / honest) ** 0.5, sites, imbalance)

    def totals(self) -> list[tuple[float, float]]:
        """Each distribution's number of users, and its noise. Noisy ones count the same users, and are pooled."""
        totals = np.array([each.counts.sum() + each.missing for each in self.distributions])
        variances = np.array([each.covariance_with(np.ones(len(each.shares))).sum() for each in self.distributions])
        if not variances.all():
            return list(zip(totals.tolist(), np.sqrt(variances).tolist(), strict=True))
        return [(float(np.average(totals, weights=1 / variances)), float((1 / variances).sum() ** -0.5))] * len(totals)

    @property
    def users(self) -> float:
        """A low estimate of their number."""
        return max(1.0, *(total - noise for total, noise in self.totals()))

    def weightings(self, rows: Rows) -> list[Floats]:
        """The rows' sample weights as they are, and under the lowest cap that private training may have put on them."""
        weights = rows.context.get(SAMPLE_WEIGHT, np.ones(len(rows)))
        if not self.noise or SAMPLE_WEIGHT not in rows.context:
            return [weights]
        cap = np.quantile(weights[weights > 0], max(1 - _CAPPED * self.noise / self.users, 0))
        return [weights, np.minimum(weights, cap)]

    def effective_share(self, weights: Floats) -> float:
        """The effective sample size of training, over its total weight. Without privacy, a weight counts as copies."""
        unit = weights.mean() if self.noise else min(weights.mean(), 1)
        return float(unit * weights.sum() / (weights @ weights))
