"""Scores that depend on a class's place in its row's order.

Mass is summed in fixed point, so all ways to a score agree to the last bit, and a tie stays a tie.
A `form` is (kind, step, free, randomize).
"""

import numpy as np

from hedgerow_core import Array, Bools, Floats, Ints
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.draws import GOLDEN, mix
from hedgerow_plugins.kernels.jit import inner, kernel

Form = tuple[int, float, int, bool]
MASS, TOP, RANK = range(3)
_ONE = 2.0**52
LARGEST_SUM = 2000.0  # of a row of independent chances; more would overflow
_LANES = 128


@kernel
def true_class(prob: Floats, labels: Ints, u: Floats, form: Form) -> Floats:
    """One pass over each row, with no sort."""
    scores = empty(len(prob))
    for i in range(len(prob)):
        scores[i] = _score_of(prob, i, labels[i], u[i], form)
    return scores


@kernel
def sets(prob: Floats, u: Floats, thresholds: Floats, visits: Ints, form: Form) -> Bools:
    """A set is a head of the row's order. With classes visited in shuffled order, about 2 ln K need a score."""
    inside = empty(prob.shape, np.bool_)
    for i in range(len(prob)):
        last_in = first_out = 0
        high, low = np.inf, -1.0
        for k in visits:
            p = prob[i, k]
            if min(p - low, high - p) < 0:
                inside[i, k] = p > high
            elif p == high and _lot(u[i], k) < _lot(u[i], last_in):
                inside[i, k] = True
            elif p == low and _lot(u[i], k) > _lot(u[i], first_out):
                inside[i, k] = False
            elif _score_of(prob, i, k, u[i], form) <= thresholds[i]:
                inside[i, k], last_in, high = True, k, p
            else:
                inside[i, k], first_out, low = False, k, p
    return inside


@kernel
def pairwise(prob: Floats, u: Floats, form: Form) -> Floats:
    """Every class's score, from comparing all pairs. For few classes this beats a sort: many rows go in one step."""
    classes = prob.shape[1]
    scores, p, lot = empty(prob.shape), zeros((classes, _LANES)), zeros((classes, _LANES), np.uint64)
    mass, top, draw = zeros((classes, _LANES), np.int64), zeros(_LANES), zeros(_LANES)
    above, rank, score = zeros(_LANES, np.int64), zeros(_LANES, np.int64), zeros(_LANES)
    for start in range(0, len(prob), _LANES):
        rows = min(_LANES, len(prob) - start)
        for i in range(rows):
            draw[i], top[i] = u[start + i], 0.0
            for k in range(classes):
                p[k, i] = prob[start + i, k]
        for k in range(classes):
            for i in range(rows):
                mass[k, i], lot[k, i], top[i] = np.int64(p[k, i] * _ONE), _lot(draw[i], k), max(top[i], p[k, i])
        for k in range(classes):
            for i in range(rows):
                above[i] = rank[i] = 0
            for j in range(classes):
                for i in range(rows):
                    before = (p[j, i] > p[k, i]) | ((p[j, i] == p[k, i]) & (lot[j, i] < lot[k, i]))
                    above[i] += mass[j, i] & -np.int64(before)
                    rank[i] += before
            for i in range(rows):
                score[i] = _score(above[i], rank[i], p[k, i], top[i], draw[i], form)
            for i in range(rows):
                scores[start + i, k] = score[i]
    return scores


@kernel
def in_order(prob: Floats, order: Ints, u: Floats, form: Form) -> tuple[Floats, Bools]:
    """Every class's score, given each row's order; and which rows hold a tie."""
    scores, tied = empty(prob.shape), zeros(len(prob), np.bool_)
    for i in range(len(prob)):
        above, top, previous = np.int64(0), prob[i, order[i, 0]], np.inf
        for rank in range(prob.shape[1]):
            p = prob[i, order[i, rank]]
            scores[i, order[i, rank]] = _score(above, rank, p, top, u[i], form)
            tied[i] |= p == previous
            above, previous = above + np.int64(p * _ONE), p
    return scores, tied


@kernel
def lots(u: Floats, classes: int) -> Array:
    """Of tied classes, the one with the lower lot comes first."""
    drawn = empty((len(u), classes), np.uint64)
    for i in range(len(u)):
        for k in range(classes):
            drawn[i, k] = _lot(u[i], k)
    return drawn


@inner
def _lot(u: float, k: int) -> np.uint64:
    return mix(np.uint64(u * 2.0**53) + np.uint64(k + 1) * GOLDEN)


@inner
def _score_of(prob: Floats, i: int, k: int, u: float, form: Form) -> float:
    p, top = prob[i, k], 0.0
    above, rank, equal = np.int64(0), 0, 0
    for j in range(prob.shape[1]):
        above += np.int64(prob[i, j] * _ONE) * (prob[i, j] > p)
        rank += prob[i, j] > p
        equal += prob[i, j] == p
    if equal > 1:
        for j in range(prob.shape[1]):
            if prob[i, j] == p and _lot(u, j) < _lot(u, k):
                above, rank = above + np.int64(p * _ONE), rank + 1
    if form[0] == TOP:
        for j in range(prob.shape[1]):
            top = max(top, prob[i, j])
    return _score(above, rank, p, top, u, form)


@inner
def _score(above: np.int64, rank: int, p: float, top: float, u: float, form: Form) -> float:
    kind, step, free, randomize = form
    u = u if randomize else 1.0
    if kind == MASS:
        return float(above + np.int64(u * p * _ONE)) / _ONE + step * max(rank + 1 - free, 0)
    if kind == TOP:
        return top + (rank - 1 + u) * step if rank else u * top
    return rank + u
