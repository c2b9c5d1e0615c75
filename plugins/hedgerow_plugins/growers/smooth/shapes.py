"""The shapes that a feature's curve is made of: the principal components of a smoothness prior."""

import attrs
import numpy as np

from hedgerow_core import Floats, Ints
from hedgerow_plugins.growers.smooth.marginal import Marginal

_MOST_GROUPS = 128
_LEAST_MASS = 0.005  # spread over all bins, so that no shape is huge in a bin that only seems empty
_BY_VALUE = 0.3  # a trend follows the value this much, and its rank otherwise
_TREND, _WIGGLE = 0.5, 1.5


@attrs.frozen(eq=False)
class Shapes:
    """Functions of one feature's bin, uncorrelated over the users, with mean 0 and variance 1."""

    values: Floats  # (bins, shapes)
    variances: Floats  # of each shape's coefficient under the prior


def find_shapes(marginal: Marginal) -> Shapes:
    group = _groups(marginal)
    mass = np.bincount(group, marginal.mass)
    mass = (mass + _LEAST_MASS / len(mass)) / (mass.sum() + _LEAST_MASS)
    covariance = np.eye(len(mass))
    if marginal.column.kind == "number":
        middles = np.bincount(group[:-1], marginal.middles) / np.bincount(group[:-1])
        covariance[:-1, :-1] = _curve_covariance(middles, mass[:-1] / mass[:-1].sum())
    roots = np.sqrt(mass)[:, None]
    variances, vectors = np.linalg.eigh(roots * _centred(covariance, mass) * roots.T)
    real = variances > 1e-6 * variances[-1]
    return Shapes((vectors[:, real] / roots)[group], variances[real])


def _groups(marginal: Marginal) -> Ints:
    """A group for each bin, unless they are too many: then neighbouring bins share one, or the rarest categories."""
    bins = len(marginal.mass) - 1
    if marginal.column.kind == "number":
        group = np.arange(bins) * min(bins, _MOST_GROUPS) // bins
    else:
        group = np.minimum(np.argsort(np.argsort(-marginal.mass[:-1])), _MOST_GROUPS - 1)
    return np.append(group, group.max() + 1)


def _curve_covariance(middles: Floats, mass: Floats) -> Floats:
    """A straight trend plus Brownian motion, which runs a little faster in the tails."""

    def standard(values: Floats) -> Floats:
        centred = values - mass @ values
        return np.asarray(centred / (np.sqrt(mass @ centred**2) or 1.0))

    trend = standard((1 - _BY_VALUE) * standard(ranks(mass)) + _BY_VALUE * standard(np.clip(standard(middles), -3, 3)))
    time = (ranks(mass) + ranks(np.sqrt(mass))) / 2
    return _centred(_TREND * np.outer(trend, trend) - _WIGGLE * np.abs(time[:, None] - time), mass)


def ranks(mass: Floats) -> Floats:
    """The part of the mass that lies below the middle of each bin."""
    return np.asarray((np.cumsum(mass) - mass / 2) / mass.sum())


def _centred(covariance: Floats, mass: Floats) -> Floats:
    means = covariance @ mass
    return np.asarray(covariance - means - means[:, None] + means @ mass)
