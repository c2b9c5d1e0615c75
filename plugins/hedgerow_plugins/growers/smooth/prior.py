"""How large each feature's curve seems to be, and so which shapes are worth measuring."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from hedgerow_core import Floats, Ints
from hedgerow_plugins.growers.smooth.basis import Basis
from hedgerow_plugins.growers.smooth.marginal import normalised
from hedgerow_plugins.growers.smooth.shapes import Shapes

_LOG_SCALES = np.linspace(-9, 3, 13)  # what a feature's variance may be, against an even part of the total
# On that scale a table's features lie about 1.5 from its centre, and the centres of tables about 1.3 from -1.1.
_CENTRES = np.linspace(-9, 2, 23)
_SCALE_PRIORS = normalised(-0.5 * ((_LOG_SCALES - _CENTRES[:, None]) / 1.5) ** 2)
_CENTRE_PRIOR = normalised(-0.5 * ((_CENTRES + 1.1) / 1.3) ** 2)
_NO_EFFECT_ODDS = 1.0  # These are the odds, before any answer, that no feature has an effect.
_PRIOR_FEATURES = 4  # That prior counts as this many features.
_SHIFT_VARIANCE = 0.05  # as a part of the total
_EM_STEPS = 5
_NEAR_COPY = 1.5, 3.0  # between these inflations a feature comes to count as one


class ShapePrior:
    """Each feature has its own scale, drawn from a distribution that all share. Both are inferred (empirical Bayes).

    `chance_of_effects` is the posterior probability that any feature has an effect.
    `variances` has an entry for each shape of each feature, and last of all one for a constant.
    """

    def __init__(self, shapes: Sequence[Shapes], total_variance: float, outputs: int) -> None:
        self.chance_of_effects = 1.0
        self._sizes = [len(each.variances) for each in shapes]
        even = np.concatenate([each.variances for each in shapes]) * (total_variance / len(shapes))
        self.variances = np.append(even, _SHIFT_VARIANCE * total_variance)
        self._options = np.exp(_LOG_SCALES)[:, None] * even
        # The likelihood in information form: by shape, and in full for the shapes that are measured jointly.
        self._sums = np.zeros((len(self.variances), outputs))
        self._precisions = np.full(len(self.variances), 1e-12 / total_variance)
        self._joint: Ints = np.zeros(0, np.int64)
        self._joint_precision = np.zeros((0, 0))

    def observe(self, basis: Basis, coefficients: Floats, precisions: Floats) -> None:
        """Take in noisy coefficients of the basis's directions."""
        if len(basis.joint) > len(self._joint):
            self._joint, self._joint_precision = basis.joint, np.diag(self._precisions[basis.joint])
        sums = precisions[:, None] * coefficients
        sums[basis.joint] = basis.inverse.T @ sums[basis.joint]
        self._sums += sums
        self._precisions += precisions
        self._joint_precision += (basis.inverse.T * precisions[basis.joint]) @ basis.inverse

    def straighten(self, joint: Ints, inflation: Floats, power: float) -> None:
        """Near copies share their bends, and have large trends that cancel. So a feature whose leading shape has a
        high variance `inflation` gets less variance in its other shapes: for one output, by this `power` of it.
        """
        inflated = dict(zip(joint.tolist(), inflation.tolist(), strict=True))
        for start, end in pairwise(np.cumsum([0, *self._sizes]).tolist()):
            times = inflated.get(end - 1, 1.0)
            factor = times ** -np.interp(times, _NEAR_COPY, (0, power / self._sums.shape[1]))
            self._options[:, start : end - 1] *= factor
            self.variances[start : end - 1] *= factor

    def revise(self) -> None:
        means, precisions = self._by_shape()
        spreads = self._options + 1 / precisions
        by_shape = -0.5 * (np.square(means).sum(axis=1) / spreads + means.shape[1] * np.log(spreads))
        likelihoods = np.add.reduceat(by_shape, np.cumsum([0, *self._sizes[:-1]]), axis=1).T
        relative = normalised(likelihoods) + 1e-300
        centres = np.log(_CENTRE_PRIOR) + np.log(relative @ _SCALE_PRIORS.T).sum(axis=0)
        none = np.log(_NO_EFFECT_ODDS) + np.log(relative[:, 0]).sum()
        self.chance_of_effects = float(normalised(np.append(centres, none))[:-1].sum())
        shared = usual = normalised(centres) @ _SCALE_PRIORS
        for _ in range(_EM_STEPS):
            chances = normalised(likelihoods + np.log(shared))
            shared = chances.sum(axis=0) + _PRIOR_FEATURES * usual
        self.variances[:-1] = np.repeat(chances @ np.exp(_LOG_SCALES - _LOG_SCALES[0]), self._sizes) * self._options[0]

    def _by_shape(self) -> tuple[Floats, Floats]:
        """What the answers say of each shape's coefficient: its posterior, with its own prior divided out."""
        sums, precisions, known = self._sums.copy(), self._precisions.copy(), 1 / self.variances[self._joint]
        posterior = np.linalg.inv(self._joint_precision + np.diag(known))
        precisions[self._joint] = np.maximum(1 / np.diag(posterior) - known, 1e-9 * known)
        sums[self._joint] = posterior @ sums[self._joint] / np.diag(posterior)[:, None]
        return sums[:-1] / precisions[:-1, None], precisions[:-1]
