"""Questions that follow the data, from noisy histograms."""

from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import Population
from hedgerow_plugins.questions.distributions import count_features, quantile_cuts
from hedgerow_plugins.questions.spaced import Uniform


@attrs.frozen
class Quantile(Uniform):
    """Thresholds with about equally many rows between them, from noisy histograms.

    Under privacy one histogram is counted. Without, it is refined where the rows are, so loose bounds do no harm.
    """

    def propose(
        self,
        features: Sequence[int],
        num_questions: int,
        population: Population,
        share: float,
        rng: np.random.Generator,
    ) -> list[list[float]]:
        counted = count_features(population, features, share, num_questions)
        return [quantile_cuts(distribution, num_questions).tolist() for distribution in counted]
