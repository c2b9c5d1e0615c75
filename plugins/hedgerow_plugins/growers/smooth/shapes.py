"""The shapes that a feature's curve is made of: the principal components of a smoothness prior."""

import attrs
import numpy as np

from hedgerow_core import Floats, Ints
from hedgerow_plugins.growers.smooth.marginal import Marginal, ranks

_MOST_GROUPS = 160
_LEAST_MASS = 0.005  # spread over all bins, so that no shape is huge in a bin that only seems empty
_BY_VALUE = 0.3  # a trend follows the value this much, and its rank otherwise
_TREND, _BROWNIAN, _WHITE = 0.7, 1.5, 1.0  # the weights of the prior's three parts
_RARE = 0.002  # a bin with less mass may differ freely from its neighbours: odd values often mean something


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
    """A trend, plus Brownian motion that runs a little faster in the tails, plus white noise in rare bins."""

    def standard(values: Floats) -> Floats:
        centred = values - mass @ values
        return np.asarray(centred / (np.sqrt(mass @ centred**2) or 1.0))

    low, high = np.interp([0.15, 0.85], ranks(mass), middles)
    winsorized = np.clip(middles, 2 * low - high, 2 * high - low)
    trend = standard((1 - _BY_VALUE) * standard(ranks(mass)) + _BY_VALUE * standard(winsorized))
    time = (ranks(mass) + ranks(np.sqrt(mass))) / 2
    return _centred(
        _TREND * np.outer(trend, trend)
        - _BROWNIAN * np.abs(time[:, None] - time)
        + np.diag(_WHITE / (1 + mass / _RARE)),
        mass,
    )


def _centred(covariance: Floats, mass: Floats) -> Floats:
    means = covariance @ mass
    return np.asarray(covariance - means - means[:, None] + means @ mass)
