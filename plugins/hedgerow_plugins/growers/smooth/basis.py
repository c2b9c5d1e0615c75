"""The directions in which the curves are measured and moved: the shapes, with the leading ones decorrelated."""

from typing import Self

import attrs
import numpy as np

from hedgerow_core import Floats, Ints

# Independent coefficients would make the difference of two near copies worthless, yet it often matters. So a
# component's prior variance lies this far, on a log scale, towards what it would be were its shapes uncorrelated.
_CONTRAST = 0.75
# Nor do the first answers show such a difference. So a component whose variance over the users is under `_WEAK` of
# its shapes' keeps up to `_UNSEEN` of the prior variance that those had before any answer.
_WEAK, _UNSEEN = 0.25, 0.7


@attrs.frozen(eq=False)
class Basis:
    """The shapes at `joint` are replaced by their principal components under the prior and their Gram matrix.

    Like the shapes of one feature, these are uncorrelated over the users and independent under the prior.
    """

    joint: Ints
    gram: Floats
    components: Floats  # (joint, joint): each column is a component's coefficients on the shapes
    inverse: Floats
    variances: Floats  # of each direction's coefficient under the prior

    @classmethod
    def of(cls, variances: Floats, first: Floats, joint: Ints, gram: Floats) -> Self:
        """From the shapes' prior `variances`, and those that they had at `first`."""
        roots = np.sqrt(variances[joint, None])
        values, vectors = np.linalg.eigh(roots * gram * roots.T)
        values, variances = np.maximum(values, 1e-12 * values[-1]), variances.copy()
        apart = np.square(roots * vectors).sum(axis=0)
        least = _UNSEEN * np.maximum(1 - values / apart / _WEAK, 0) * (first[joint] @ np.square(vectors))
        variances[joint] = np.maximum(values ** (1 - _CONTRAST) * apart**_CONTRAST, least)
        return cls(joint, gram, roots * vectors / np.sqrt(values), (vectors * np.sqrt(values) / roots).T, variances)

    def to_shapes(self, coefficients: Floats) -> Floats:
        return self._apply(self.components, coefficients)

    def from_shapes(self, coefficients: Floats) -> Floats:
        return self._apply(self.inverse, coefficients)

    def _apply(self, matrix: Floats, coefficients: Floats) -> Floats:
        changed = coefficients.copy()
        changed[self.joint] = matrix @ coefficients[self.joint]
        return changed


def allocate(variances: Floats, precision: float) -> Floats:
    """The parts of a total precision that leave the least posterior variance (water-filling). Most get none."""
    known = np.sort(1 / variances)
    levels = (precision + np.cumsum(known)) / np.arange(1, len(known) + 1)
    level = levels[max(int(np.count_nonzero(levels > known)) - 1, 0)]
    parts = np.maximum(level * (1 + 1e-9) - 1 / variances, 0)
    return np.asarray(parts / parts.sum())
