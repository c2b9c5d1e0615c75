"""The private estimating equation, and the sums that are asked about it.

Each row has a weight that depends on its features and its prediction, but never on its outcome. Such weights bound the
row's part in every sum, and leave the equation unbiased (Mallows 1975; Kunsch, Stefanski and Carroll 1989).
"""

from typing import Literal

import attrs
import numpy as np

from hedgerow_core import EXPOSURE, Array, Contribution, Floats, Ints, Layout, Loss, Rows, traits
from hedgerow_plugins.learners.linear.problem import contrasts
from hedgerow_plugins.learners.linear.terms import Terms
from hedgerow_plugins.parts import row_weights

TIME_TERMS = 2  # The logarithm of the baseline hazard is a polynomial of this degree in a bounded function of time.
EDGES = 2.0 ** np.arange(-6, 4.1, 0.5)  # Scores are counted between these multiples of their bound.
_TIMES = np.append(0, np.geomspace(1e-3, 1e3, 256))  # The baseline is tabulated at these multiples of the mean time.


@attrs.frozen(eq=False)
class Parts:
    """Each row's score is the outer product of its `factors` and its `gradients`. All arrays have a column per row.

    Its expected Hessian is the outer square of its `point`, times `curvatures`. With many classes that is the
    Hessian's sum over the margins, and their `chances` say how it is divided.
    """

    factors: Array
    gradients: Array
    point: Array
    curvatures: Array
    chances: Array | None = None


@attrs.frozen(eq=False)
class Equation:
    """The weighted scores of a model, in whitened coordinates.

    Attributes:
        whitening: It takes the chosen terms, and any terms of the baseline hazard, to the whitened ones.
        weights: (whitened terms, free margins): the model.
        reach: The longest that a row's weighted terms may be, times the longest gradient that any class would give.
        curvature: The most that a row may add to the Hessian's trace.
        row_cap: A user with more rows than this has the weight of this many.
        time_unit: The mean time at risk if the model is one of hazards, and otherwise 0.
        longest: A row is censored once the model expects this many events of it, which its outcome has no part in.
    """

    terms: Terms
    chosen: Ints
    loss: Loss
    whitening: Floats
    weights: Floats
    margins: int
    classes: bool
    reach: float
    curvature: float
    row_cap: float
    time_unit: float = 0.0
    longest: float = 0.0

    def of(self, rows: Rows) -> Parts:
        parts: Parts
        asked, parts = rows.cache.get(Equation, (None, None))
        if asked is not self:
            count = len(self.chosen)
            white = self.whitening[:count].T @ self.terms.lanes(rows.features, self.chosen)
            parts = self._hazards(white, rows) if self.time_unit else self._plain(white, rows)
            rows.cache[Equation] = self, parts
        return parts

    def _plain(self, white: Floats, rows: Rows) -> Parts:
        basis = contrasts(self.margins)
        margins = (basis @ self.weights.T @ white).T + offsets(rows)
        gradients, hessians = self.loss.gradients(margins, rows.target)
        if not self.classes:  # The observed Hessian may depend on the outcome, and the expected one does not.
            hessians = self.loss.gradients(margins, self.loss.link(margins)[:, 0])[1]
        curvatures = hessians.sum(axis=1)
        chances = self.loss.link(margins).T if self.margins > 1 else None
        bounds = traits.Loss.of(self.loss).gradient_bounds
        squares = np.einsum("pi,pi->i", white, white)
        longest = np.sqrt(squares) * (bounds(gradients, rows.target)[:, 0] if bounds else 1.0)
        kept = row_weights(rows, self.row_cap) / np.maximum(
            np.maximum(longest / self.reach, curvatures * squares / self.curvature), 1
        )
        factors = white.astype(np.float32)
        return Parts(factors, basis.T @ gradients.T * kept, factors, curvatures * kept, chances)

    def _hazards(self, white: Floats, rows: Rows) -> Parts:
        """The Poisson likelihood of a hazard that varies smoothly with time (Holford 1980)."""
        count, times = len(self.chosen), rows.context[EXPOSURE] / self.time_unit
        through, basis = self.whitening[count:].T, _time_terms((_TIMES[1:] + _TIMES[:-1]) / 2)
        steps = np.exp(self.weights[:, 0] @ through @ basis) * np.diff(_TIMES) * self.time_unit
        cumulative, *moments = np.pad(np.cumsum([steps, *(steps * basis)], axis=1), ((0, 0), (1, 0)))
        risks = np.exp(np.clip(self.weights[:, 0] @ white, -60, 60))
        squares = np.einsum("pi,pi->i", white[:count], white[:count]) + TIME_TERMS
        kept = np.minimum(self.reach / np.sqrt(squares), 1)
        last = np.minimum(self.curvature / (kept * squares), self.longest) / risks
        whole = np.interp(times, _TIMES, cumulative)
        events, passed = rows.target * (whole <= last), np.minimum(whole, last)
        expected, kept = risks * passed, kept * row_weights(rows, self.row_cap)
        shapes = risks * np.array([np.interp(passed, cumulative, each) for each in moments])
        scores = white * (expected - events) + through @ (shapes - events * _time_terms(times))
        # One moment of the row's time at risk, drawn by its hazard, stands for all of them in the Hessian.
        point = white + through @ _time_terms(np.interp(passed * _uniform(rows), cumulative, _TIMES))
        return Parts(scores.astype(np.float32), kept[None], point.astype(np.float32), expected * kept)

    def user_scores(self, rows: Rows) -> Array:
        """(weights, N): each user's score at their first row, and zeros at their others."""
        parts = self.of(rows)
        scores = (parts.factors[:, None] * parts.gradients.astype(np.float32)).reshape(-1, len(rows))
        if rows.starts is None:
            return np.asarray(scores)
        summed = np.zeros_like(scores)
        summed[:, rows.starts[:-1]] = np.add.reduceat(scores, rows.starts[:-1], axis=1)
        return summed


def offsets(rows: Rows) -> Floats:
    """What exposure adds to the rows' margins: (N, 1), or a lone zero."""
    return np.log(np.maximum(rows.context[EXPOSURE], 1e-30))[:, None] if EXPOSURE in rows.context else np.zeros(1)


def _time_terms(times: Floats) -> Floats:
    """Polynomials that are about orthonormal for times that are exponential with a mean of 1."""
    place = (times / (1 + times) - 0.4) / 0.22
    return np.array([place, (place**2 - 1) / 1.05])


def _uniform(rows: Rows) -> Floats:
    """An evenly spread number for each row, from its features and time. Its position would depend on other users."""
    bits = np.ascontiguousarray(rows.features).view(np.uint32)
    mixed: Array = bits @ (
        np.arange(bits.shape[1], dtype=np.uint64) * np.uint64(2**33 + 2) + np.uint64(0x9E3779B97F4A7C15)
    )
    mixed += np.ascontiguousarray(rows.context[EXPOSURE], np.float64).view(np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # This is the mixing of SplitMix64 (Steele et al. 2014).
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(factor)
    return np.asarray((mixed >> np.uint64(11)) / 2.0**53)


def _class_shares(chances: Floats) -> Floats:
    """(free margins squared, N): each row's Hessian of the cross-entropy, scaled to a trace of 1."""
    basis = contrasts(len(chances))
    means, squares = basis.T @ chances, (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
    hessians = squares.T @ chances - (means[:, None] * means).reshape(squares.shape[1], -1)
    return np.asarray(hessians / np.maximum(1 - np.square(chances).sum(axis=0), 1e-9))


@attrs.frozen(eq=False)
class EquationSums:
    """One sum about an equation, to which a user adds at most `bound`.

    Attributes:
        of: "score" is the gradient. "hessian" is the expected Hessian, by term, term, margin and margin, and "gram"
            is its sum over the margins.
            "meat" is the outer square of each user's score, and "trace" is its trace. "lengths" counts the users whose
            score is up to each of `EDGES` times `unit`, and above the last.
    """

    equation: Equation
    of: Literal["score", "hessian", "gram", "meat", "trace", "lengths"]
    bound: float
    unit: float = 1.0

    def layout(self) -> Layout:
        (terms, free), size = self.equation.weights.shape, self.equation.weights.size
        shapes = {"score": (terms, free), "gram": (terms, terms), "trace": (1, 1), "lengths": (len(EDGES) + 1, 1)}
        shape = (shapes | {"hessian": (terms, size * free), "meat": (size, size)})[self.of]
        return Layout(self.bound, shape[1], products=(shape,))

    def contribute(self, rows: Rows) -> Contribution:
        parts, ones = self.equation.of(rows), np.ones((1, len(rows)), np.float32)
        if self.of == "score":
            factors, values = parts.factors, parts.gradients
        elif self.of in ("gram", "hessian"):
            factors, values = parts.point, parts.point * parts.curvatures.astype(np.float32)
            if self.of == "hessian" and parts.chances is not None:
                values = (values[:, None] * _class_shares(parts.chances).astype(np.float32)).reshape(-1, len(rows))
        elif self.of == "meat":
            factors = values = self.equation.user_scores(rows)
        else:
            scores = self.equation.user_scores(rows)
            factors, values = ones, np.einsum("pi,pi->i", scores, scores)[None]
            if self.of == "lengths":
                bins = np.searchsorted(np.square(EDGES * self.unit), values[0])
                factors, values = bins == np.arange(len(EDGES) + 1)[:, None], values > 0
        return Contribution(values.T, factors=factors.T)
