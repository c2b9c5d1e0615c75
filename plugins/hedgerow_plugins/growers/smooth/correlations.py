"""Which shapes are decorrelated, and what is known of their Gram matrix."""

import numpy as np

from hedgerow_core import Floats, Ints
from hedgerow_plugins.growers.smooth.gram import matrix_power, measure_gram
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.growers.smooth.shapes import ShapeSet
from hedgerow_plugins.growers.smooth.statistics import ShapeProducts
from hedgerow_plugins.trees.grid import Grid

# The matrix's spectral noise limits how many shapes are taken. It may be `_MOST_NOISE` if each feature then gets one.
_NOISE, _MOST_NOISE = 0.65, 1.8
_FEWEST, _MOST = 4, 32  # with fewer shapes the matrix is not worth buying, and more would be slow
_LEAST_COVERED = 0.6  # of the measured shapes' prior variance
_WEAK_DIRECTION = 0.3  # the matrix is measured again if a direction turned out to have this part of its variance
_LEAST_VARIANCE = 0.6  # By the survey, each shape has a variance of 1.
_INFLATED, _PART_INFLATED = 2.0, 0.3  # then only for shapes with this inflation, or this part of the most excess


class Correlations:
    """The `joint` shapes, the last of which is the constant, and their `gram` matrix. Each pass takes `share`."""

    def __init__(self, shapes: ShapeSet, grid: Grid, estimator: ScaleEstimator, share: float, passes: int) -> None:
        self._shapes, self._grid, self._estimator, self.share, self.passes = shapes, grid, estimator, share, passes
        self.joint: Ints = np.array([shapes.constant])
        self.gram: Floats = np.eye(1)

    @property
    def inflation(self) -> Floats:
        """Each joint shape's variance inflation factor: its variance over what the others leave unexplained."""
        return np.asarray(np.diag(np.linalg.inv(self.gram)) * np.diag(self.gram))

    def choose(self, variances: Floats) -> None:
        """Take the shapes of most prior variance, unless the few that the budget allows hold little of it."""
        signal = self._estimator.summary.users / self._estimator.sigma(self.share)
        usual, most = (int((noise * signal) ** (2 / 3)) for noise in (_NOISE, _MOST_NOISE))
        features = len(self._shapes.features)
        size = min(max(usual, min(features + 2, most) * (most > features)), _MOST, int(np.count_nonzero(variances)) + 1)
        leading = np.argsort(-variances, kind="stable")[: max(size - 1, 0)]
        if size < _FEWEST or variances[leading].sum() < _LEAST_COVERED * variances.sum():
            self.passes = 0
        else:
            self.joint, self.gram = np.append(leading, self.joint), np.eye(size)

    def measure(self) -> None:
        """One pass. Noise grows fast with the number of shapes, so later passes leave out those that stand alone."""
        inflation = self.inflation
        close = inflation > min(_INFLATED, 1 + _PART_INFLATED * (inflation.max() - 1)) - 1e-9
        close[-1] = True
        guess = self.gram[np.ix_(close, close)]
        whitening = matrix_power(guess, -0.5)
        products = ShapeProducts(self._grid, self._shapes.table(self.joint[close]) @ whitening)
        measured = measure_gram(self._estimator, products, guess, self.share)
        slopes = np.linalg.solve(guess, self.gram[close])  # the other shapes keep their regression on these
        self.gram = self.gram + slopes.T @ (measured - guess) @ slopes
        # Clipping hides the variance of a shape that a few users hold, and steps along it would then be far too long.
        self.gram += np.diag(np.maximum(_LEAST_VARIANCE - np.diag(self.gram), 0))
        weakest = np.linalg.eigvalsh(whitening @ measured @ whitening)[0]
        self.passes = self.passes - 1 if weakest < _WEAK_DIRECTION else 0
