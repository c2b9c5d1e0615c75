"""The shapes that a feature's curve is made of: the principal components of a smoothness prior."""

import re
from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import Column, Floats, Ints, Layout
from hedgerow_plugins.growers.smooth.basis import Basis
from hedgerow_plugins.growers.smooth.marginal import Marginal, ranks, standardised

_MOST_GROUPS = 160
_LEAST_MASS = 0.005  # spread over all bins, so that no shape is huge in a bin that only seems empty
_BY_VALUE = 0.35  # the trend of a skewed feature follows the value this much, and its rank otherwise
_SKEW = 0.52  # about where a feature counts as skewed, by Bowley's measure
_TAILS = 2.3  # a trend goes on for this many times the distance between quantiles 0.15 and 0.85, beyond each
_TREND, _BROWNIAN, _WHITE = 1.3, 1.5, 1.1  # the weights of the prior's three parts
_KURTOSIS = 4.0  # A trend with heavier tails is scaled down. A normal variable has 3.
_ORDER = 1.2  # the weight of a trend along categories that have an order
_NUMBER = re.compile(r"((?<!\w)-)?[0-9][0-9,]*(\.[0-9]+)?(e-?[0-9]+)?")
_RARE = 0.002  # a bin with less mass may differ freely from its neighbours: odd values often mean something


@attrs.frozen(eq=False)
class Shapes:
    """Functions of one feature's bin, uncorrelated over the users, with mean 0 and variance 1."""

    values: Floats  # (bins, shapes)
    variances: Floats  # of each shape's coefficient under the prior, in rising order


class ShapeSet:
    """The shapes of all features, numbered in a row, and last of all a constant."""

    def __init__(self, marginals: Sequence[Marginal]) -> None:
        self.features = [find_shapes(marginal) for marginal in marginals]
        self._starts = np.cumsum([0, *(len(each.variances) for each in self.features)])
        self._bins = np.cumsum([0, *(len(each.values) for each in self.features)])
        self.constant = int(self._starts[-1])

    def curves(self, coefficients: Floats) -> Floats:
        """(the bins of all features, outputs), without the constant."""
        parts = np.split(coefficients[:-1], self._starts[1:-1])
        return np.concatenate([shapes.values @ part for shapes, part in zip(self.features, parts, strict=True)])

    def table(self, chosen: Ints) -> Floats:
        """(the bins of all features, chosen). The last one chosen is the constant, which the first feature holds."""
        table = np.zeros((self._bins[-1], len(chosen)))
        for column, shape in enumerate(chosen[:-1]):
            j = np.searchsorted(self._starts, shape, side="right") - 1
            table[self._bins[j] : self._bins[j + 1], column] = self.features[j].values[:, shape - self._starts[j]]
        table[: self._bins[1], -1] = 1
        return table

    def codes(self, basis: Basis, weights: Floats) -> tuple[tuple[Ints, ...], Ints, Ints]:
        """A layout's codes and joint code for the weighted directions, and the direction of each sum released."""
        alone = weights.copy()
        alone[basis.joint] = 0
        by_feature = zip(self.features, np.split(alone[:-1], self._starts[1:-1]), strict=True)
        codes = [shapes.values.T[part > 0] * part[part > 0, None] for shapes, part in by_feature]
        codes.append((self.table(basis.joint) @ basis.components * weights[basis.joint]).T)
        *whole, joint = (np.rint(code * Layout.CODE_STEPS).astype(np.int64) for code in codes)
        return tuple(whole), joint, np.append(np.flatnonzero(alone), basis.joint)


def find_shapes(marginal: Marginal) -> Shapes:
    group = _groups(marginal)
    mass = np.bincount(group, marginal.mass)
    mass = (mass + _LEAST_MASS / len(mass)) / (mass.sum() + _LEAST_MASS)
    covariance = np.eye(len(mass))
    if marginal.column.kind == "number":
        middles = np.bincount(group[:-1], marginal.middles) / np.bincount(group[:-1])
        covariance[:-1, :-1] = _curve_covariance(middles, mass[:-1] / mass[:-1].sum())
    elif len(mass) == len(group) and (places := _places(marginal.column)) is not None:
        order = _trend(places[np.argsort(group[:-1])], mass[:-1] / mass[:-1].sum())
        covariance[:-1, :-1] += _ORDER * np.outer(order, order)
    roots = np.sqrt(mass)[:, None]
    variances, vectors = np.linalg.eigh(roots * _centred(covariance, mass) * roots.T)
    real = variances > 1e-6 * variances[-1]
    return Shapes((vectors[:, real] / roots)[group], variances[real])


def _places(column: Column) -> Floats | None:
    """The categories' order, if any: that of a list which is not alphabetical, or else of a number in each label."""
    labels = [str(label) for label in column.categories or ()]
    if len(labels) < 3:
        return None
    if not (column.found or labels in (sorted(labels), sorted(labels, key=str.casefold))):
        return np.arange(len(labels), dtype=np.float64)
    numbers = [float(found[0].replace(",", "")) for found in map(_NUMBER.search, labels) if found]
    return np.argsort(np.argsort(numbers, kind="stable")) * 1.0 if len(numbers) == len(labels) else None


def _groups(marginal: Marginal) -> Ints:
    """A group for each bin, unless they are too many: then neighbouring bins share one, or the rarest categories."""
    bins = len(marginal.mass) - 1
    if marginal.column.kind == "number":
        group = np.arange(bins) * min(bins, _MOST_GROUPS) // bins
    else:
        group = np.minimum(np.argsort(np.argsort(-marginal.mass[:-1])), _MOST_GROUPS - 1)
    return np.append(group, group.max() + 1)


def value_range(middles: Floats, mass: Floats) -> tuple[float, float, float]:
    """Where a trend levels off, below and above, and Bowley's measure of skew."""
    low, median, high = np.interp([0.15, 0.5, 0.85], ranks(mass), middles).tolist()
    skew = abs(high + low - 2 * median) / (high - low or 1.0)
    margin = _TAILS * (1 - skew / 2) * (high - low)
    return low - margin, high + margin, skew


def _curve_covariance(middles: Floats, mass: Floats) -> Floats:
    """A trend, plus Brownian motion that runs a little faster in the tails, plus white noise in rare bins."""
    low, high, skew = value_range(middles, mass)
    by_value = np.interp(skew, (_SKEW - 0.2, _SKEW + 0.2), (1, _BY_VALUE))
    mixed = (1 - by_value) * standardised(ranks(mass), mass) + by_value * standardised(
        np.clip(middles, low, high), mass
    )
    trend = _trend(mixed, mass)
    time = (ranks(mass) + ranks(np.sqrt(mass))) / 2
    return _centred(
        _TREND * np.outer(trend, trend)
        - _BROWNIAN * np.abs(time[:, None] - time)
        + np.diag(_WHITE / (1 + mass / _RARE)),
        mass,
    )


def _trend(values: Floats, mass: Floats) -> Floats:
    """Standardised, but less where a few users hold all the variance: a flag's effect does not grow as it gets rare."""
    trend = standardised(values, mass)
    return trend * min(_KURTOSIS / (mass @ trend**4 or 1.0), 1) ** 0.5


def _centred(covariance: Floats, mass: Floats) -> Floats:
    means = covariance @ mass
    return np.asarray(covariance - means - means[:, None] + means @ mass)
