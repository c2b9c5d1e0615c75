"""The terms of a linear model, and the design matrix of those that are estimated."""

import functools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from hedgerow_core import Bools, Column, FeatureDistribution, Floats, HedgerowError, Ints, Singles, Tensor, onnx_op
from hedgerow_plugins.parts import kernel

SLOPE, MISSING = -1, -2  # The level of any other term is the position of its category.
_SEEN = 3.5  # Missing values get a term if their count is this many times its noise.


@attrs.frozen(eq=False)
class Terms:
    """An intercept, then each feature's slope or an indicator for each of its categories, and one for missing values.

    A number is held within its declared range, but not within one that was found. It is measured from its entry in
    `centres`, which is also what a missing value counts as.
    """

    columns: tuple[Column, ...]
    centres: Floats

    def __attrs_post_init__(self) -> None:
        if self.centres.shape != (len(self.columns),) or not all(column.declared for column in self.columns):
            raise HedgerowError("a linear model is damaged: its centres do not fit its features")

    @functools.cached_property
    def levels(self) -> Ints:
        each = ([SLOPE] if c.categories is None else range(len(c.categories)) for c in self.columns)
        return np.array([0, *(level for levels in each for level in (*levels, MISSING))])

    @functools.cached_property
    def features(self) -> Ints:
        """The position of each term's feature. The intercept has -1."""
        return np.append(-1, np.cumsum(self.levels[:-1] == MISSING))

    @functools.cached_property
    def spans(self) -> list[slice]:
        """Where each feature's terms lie."""
        ends = [1, *(np.flatnonzero(self.levels == MISSING) + 1).tolist()]
        return list(map(slice, ends, ends[1:]))

    @functools.cached_property
    def limits(self) -> Floats:
        return np.array([column.limits for column in self.columns], np.float64)

    def lanes(self, features: Singles, chosen: Ints) -> Floats:
        """(terms, N): the values of the `chosen` terms."""
        self._check(features)
        lanes, owners = np.empty((len(chosen), len(features))), self.features[chosen]
        _fill(np.ascontiguousarray(features), owners, self.levels[chosen], self.limits, self.centres, lanes)
        return lanes

    def effects(self, features: Singles, weights: Floats) -> Iterator[Floats]:
        """What each feature adds to the (N, K) margins, given the (terms, K) `weights`."""
        self._check(features)
        for j, (column, span) in enumerate(zip(self.columns, self.spans, strict=True)):
            own = weights[span]
            if column.categories is None:
                yield self.lanes(features, np.arange(span.start, span.stop)).T @ own
            else:
                known = (features[:, j] >= 0) & (features[:, j] < len(own) - 1)
                yield own[np.where(known, features[:, j], -1).astype(np.intp)]

    def to_onnx(self, features: Tensor, chosen: Ints) -> Tensor:
        """(N, terms), for `chosen` terms that do not include the intercept."""
        owners, levels = self.features[chosen], self.levels[chosen]
        given, (low, high) = features.columns(*owners.tolist()), self.limits[owners].T
        held = onnx_op("Min", onnx_op("Max", given, low), high)
        missing = onnx_op("Or", onnx_op("IsNaN", given), onnx_op("IsInf", held))
        flags = onnx_op(
            "Where", onnx_op("Equal", onnx_op("Where", missing, float(MISSING), held), levels * 1.0), 1.0, 0.0
        )
        slopes = onnx_op("Where", missing, 0.0, held - self.centres[owners])
        return onnx_op(
            "Where", levels == SLOPE, slopes, onnx_op("Where", onnx_op("Or", missing, levels >= 0), flags, 0.0)
        )

    def rebased(self, weights: Floats, references: Sequence[int]) -> Floats:
        """The same model, in which each of the terms in `references` is 0 and the intercept takes its weight."""
        weights = weights.copy()
        for term in references:
            reference = weights[term].copy()
            weights[self.spans[self.features[term]]] -= reference
            weights[0] += reference
        return weights

    def _check(self, features: Singles) -> None:
        if features.shape[1:] != (len(self.columns),):
            raise HedgerowError(f"a linear model of {len(self.columns)} features was given {features.shape[1]}")


@kernel
def _fill(features: Singles, owners: Ints, levels: Ints, limits: Floats, centres: Floats, lanes: Floats) -> None:
    for start in range(0, len(features), 512):  # These rows stay in the cache while each term reads them.
        for term in range(len(lanes)):
            j, level, lane = owners[term], levels[term], lanes[term, start : start + 512]
            values, low, high, centre = features[start : start + 512, j], limits[j, 0], limits[j, 1], centres[j]
            if j < 0:
                lane[:] = 1.0
            elif level >= 0:
                for i in range(len(lane)):
                    lane[i] = values[i] == level
            else:
                for i in range(len(lane)):
                    value = low if values[i] < low else high if values[i] > high else np.float64(values[i])
                    present = abs(value) < np.inf
                    lane[i] = (value - centre if present else 0.0) if level == SLOPE else 1.0 - present


@attrs.frozen(eq=False)
class Design:
    """The terms that are estimated, with the rough mean and standard deviation of each.

    Attributes:
        chosen: Their positions, the intercept first.
        dropped: For each categorical feature, the term of its commonest category, which the intercept stands for.
        is_sparse: Whether most users plainly share one bin of the term's feature, as with an amount that is mostly 0.
    """

    terms: Terms
    chosen: Ints
    dropped: tuple[int, ...]
    means: Floats
    deviations: Floats
    is_sparse: Bools

    @classmethod
    def of(
        cls,
        columns: tuple[Column, ...],
        distributions: Sequence[FeatureDistribution],
        missing: Sequence[float],
        scales: Floats,
    ) -> "Design":
        """From the features' histograms, counts of `missing` values and `scales`. Empty terms are left out."""
        dropped, rows, start = [], [(0, 0.0, 1.0)], 1
        for j, (column, seen) in enumerate(zip(columns, distributions, strict=True)):
            counts = np.append(np.maximum(seen.counts, seen.noise), missing[j] * (missing[j] > _SEEN * seen.noise))
            shares = counts / (counts.sum() or 1.0)
            if column.categories is None:
                rows.append((start, 0.0, scales[j, 1]))
                shares = np.array([0.0, shares[-1]])
            else:
                dropped.append(start + int(shares.argmax()))
            indicators = [(start + k, share, np.sqrt(share * (1 - share)) or 1.0) for k, share in enumerate(shares)]
            rows += [each for each in indicators if each[1] and each[0] not in dropped[-1:]]
            start += len(shares)
        chosen, means, deviations = np.transpose(rows)
        terms, chosen = Terms(columns, scales[:, 0].copy()), chosen.astype(np.int64)
        sparse = np.array([seen.counts.max() > max(seen.counts.sum() / 2, 5 * seen.noise) for seen in distributions])
        return cls(terms, chosen, tuple(dropped), means, deviations, sparse[terms.features[chosen]])

    @property
    def is_slope(self) -> Bools:
        return np.asarray(self.terms.levels[self.chosen] == SLOPE)

    @property
    def is_amount(self) -> Bools:
        """The slopes of numbers with more than two values."""
        flags = np.array([column.integer and np.ptp(column.bounds) == 1 for column in self.terms.columns])
        return np.asarray(self.is_slope & ~flags[self.terms.features[self.chosen]])

    def standardising(self) -> Floats:
        """The matrix that takes weights of the standardised terms to weights of the terms themselves."""
        matrix = np.diag(1 / self.deviations)
        matrix[0] -= self.means / self.deviations
        return matrix

    def held(self, support: Floats) -> Terms:
        """The terms with each number held between the two standardised values of its `support`."""
        terms, columns = self.terms, list(self.terms.columns)
        for term in np.flatnonzero(self.is_amount):
            j = terms.features[self.chosen[term]]
            low, high = np.clip(
                terms.centres[j] + support[:, term] * self.deviations[term], *columns[j].limits
            ).tolist()
            columns[j] = attrs.evolve(columns[j], min=low, max=high, found=False)
        return Terms(tuple(columns), terms.centres)

    def spread(self, weights: Floats) -> Floats:
        """Weights of all terms from those of the chosen ones, along the first axis."""
        whole = np.zeros((len(self.terms.levels), *weights.shape[1:]))
        whole[self.chosen] = weights
        return whole
