"""Maximum likelihood without privacy, with robust errors (Huber 1967; White 1980; Liang and Zeger 1986)."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import attrs
import numpy as np
import scipy

from hedgerow_core import EXPOSURE, Bools, Contribution, Floats, Ints, Layout, Loss, Population, Rows
from hedgerow_plugins.learners.linear.equation import offsets
from hedgerow_plugins.learners.linear.problem import Estimate, Problem, contrasts
from hedgerow_plugins.learners.linear.terms import Terms
from hedgerow_plugins.parts import row_weights

_MOST_STEPS = 60
_LONGEST_STEP = 4.0  # Under a curved link, no standardised weight moves further at once.
_NEAR = 3.0  # After a step whose squared length is under this, in standard errors, the next is likely to be the last.
_WEAK_PRIOR = 0.16  # This is the precision of a prior with a deviation of 2.5 (Gelman et al. 2008).
_CONVERGED = 1e-5  # The last step's squared length is under this, in standard errors.
_ALIASED = 1e-9  # A term is aliased if the earlier ones leave less than this part of its sum of squares.
_RUNNING = 0.02  # A last step that is so long in margins, though tiny in standard errors, is on its way to infinity.
_USERS_PER_WEIGHT = 10  # With fewer, predictions are shrunk.
_SAMPLE = 400  # The first steps on a large table read this many rows for each weight.
_CHUNK = 2**17  # This many values of terms stay in the cache.

Need = Literal["hessian", "meat"]


class Sums(NamedTuple):
    """The score, the Hessian and, if it was needed, the sum of the outer squares of the users' scores."""

    score: Floats
    hessian: Floats
    meat: Floats


@attrs.frozen(eq=False)
class LikelihoodSums:
    """The `Sums` of every `stride`th row, in the terms' own units over their `deviations`, side by side."""

    terms: Terms
    chosen: Ints
    deviations: Floats
    loss: Loss
    weights: Floats  # (terms, K)
    unit: float  # This is a typical gradient.
    curvature: float  # This is a typical Hessian.
    rows: float  # With this many, the sums have twelve digits, and room to be 100,000 times as large.
    need: Need
    stride: int = 1

    def layout(self) -> Layout:
        size = len(self.chosen) * max(self.weights.shape[1] - 1, 1)
        width = size + size**2 * (1 + (self.need == "meat"))
        return Layout(self.rows / 1024, width, resolution=2**30, exact_only=True, summed=True)

    def contribute(self, rows: Rows) -> Contribution:
        basis = contrasts(self.weights.shape[1])
        count, free = len(self.chosen), basis.shape[1]
        score, hessian = np.zeros((count, free)), np.zeros((count, free, count, free))
        meat = np.zeros((count * free, count * free))
        for part, counts, starts in self._parts(rows):
            lanes = self.terms.lanes(part.features, self.chosen)
            margins = (self.weights.T @ lanes).T + offsets(part)
            gradients, hessians = self.loss.gradients(margins, part.target)
            gradients = basis.T @ gradients.T * counts
            score += lanes @ gradients.T
            if len(basis) == 1:
                hessian[:, 0, :, 0] += _square(lanes * np.sqrt(np.maximum(hessians[:, 0], 0) * counts))
            else:  # It is the sum over classes of p e e', less the outer square of p.
                chances = self.loss.link(margins).T
                for own, along in zip(np.sqrt(chances * counts), basis, strict=True):
                    hessian += _square(lanes * own)[:, None, :, None] * np.outer(along, along)[:, None]
                means = lanes[:, None] * (basis.T @ chances * np.sqrt(counts))
                hessian -= _square(means.reshape(len(meat), -1)).reshape(hessian.shape)
            if self.need == "meat":
                scores = (lanes[:, None] * gradients).reshape(len(meat), -1)
                meat += _square(scores if starts is None else np.add.reduceat(scores, starts, axis=1))
        scales = np.repeat(self.deviations, free)
        matrices = hessian.reshape(meat.shape) / self.curvature, meat / self.unit**2
        sums = [score.ravel() / scales / self.unit, *(each / np.outer(scales, scales) for each in matrices)]
        total = np.concatenate(sums, axis=None)[: self.layout().width] * self.stride
        return Contribution(np.clip(total, -1e5 * self.rows, 1e5 * self.rows))

    def _parts(self, rows: Rows) -> Iterator[tuple[Rows, Floats, Ints | None]]:
        """A few whole users at a time: their rows, what those count for, and where each user starts."""
        counts, step = row_weights(rows, np.inf), max(_CHUNK // self.weights.size, 512) * self.stride
        cuts, starts = np.append(np.arange(0, len(rows), step), len(rows)), None
        if rows.starts is not None and self.need == "meat":
            cuts = np.unique(rows.starts[np.searchsorted(rows.starts, cuts)])
        for first, last in zip(cuts.tolist(), cuts[1:].tolist(), strict=False):
            if rows.starts is not None and self.need == "meat":
                starts = rows.starts[slice(*np.searchsorted(rows.starts, [first, last]))] - first
            part = slice(first, last, self.stride)
            yield rows.take(part), counts[part], starts


def _square(lanes: Floats) -> Floats:
    upper = scipy.linalg.blas.dsyrk(1.0, lanes.T, trans=1)
    return np.asarray(upper + upper.T - np.diag(np.diag(upper)))


@attrs.frozen(eq=False)
class Census:
    """How many rows lack each feature, then how many rows and users there are. Rows of weight 0 do not count."""

    features: int

    def layout(self) -> Layout:
        return Layout(1.0, self.features + 2, resolution=2**28, exact_only=True, summed=True)

    def contribute(self, rows: Rows) -> Contribution:
        held, missing = row_weights(rows, np.inf) > 0, np.zeros(self.features)
        for part, features in rows.feature_parts():
            if np.isnan(features.min(initial=0)):
                missing += np.isnan(features[held[part]]).sum(axis=0)
        users = held if rows.starts is None else np.logical_or.reduceat(held, rows.starts[:-1])
        return Contribution(np.append(missing, [held.sum(), users.sum()]))


@attrs.frozen(eq=False)
class RiskRows:
    """Each row's time at risk, event, weight, the two halves of its user's id, and features."""

    features: int

    def layout(self) -> Layout:
        return Layout(1.0, 5 + self.features, exact_only=True)

    def contribute(self, rows: Rows) -> Contribution:
        ids = np.divmod(rows.user, np.uint64(2**32))
        leading = rows.context[EXPOSURE], rows.target, row_weights(rows, np.inf), *ids
        return Contribution(np.column_stack([*leading, rows.features]))


def _typical(problem: Problem) -> tuple[float, float]:
    """A large gradient, and a row's Hessian. With exposure, even a constant target has gradients."""
    gradient, curvature = problem.loss.scales(problem.summary)
    return max(gradient, curvature * problem.scale), curvature


def _likelihood(problem: Problem, population: Population, rows: float) -> Callable[[Floats, Need, int], Sums]:
    """The sums at some weights, both for the standardised terms."""
    design, basis, size = problem.design, contrasts(len(problem.level)), problem.start.size
    standardising = design.standardising()
    unit, curvature = (each * problem.summary.rows / rows for each in _typical(problem))
    centring = np.kron(design.deviations[:, None] * standardising, np.eye(basis.shape[1]))

    def sums(weights: Floats, need: Need, stride: int) -> Sums:
        own = standardising @ weights.reshape(problem.start.shape) @ basis.T
        question = LikelihoodSums(
            design.terms, design.chosen, design.deviations, problem.loss, own, unit, curvature, rows, need, stride
        )
        total = population.ask(question, 0.0, "Newton step").total.ravel()
        matrices = (
            centring.T @ np.pad(total[size:], (0, size + 2 * size**2 - len(total))).reshape(2, size, size) @ centring
        )
        return Sums(centring.T @ total[:size] * unit, matrices[0] * curvature, matrices[1] * unit**2)

    return sums


def _partial_likelihood(problem: Problem, population: Population) -> Callable[[Floats, Need, int], Sums]:
    """The sums of Cox (1972), with Breslow's rule for ties and the score residuals of Lin and Wei (1989)."""
    design = problem.design
    table = population.reveal(RiskRows(len(design.terms.columns)))
    table = table[table[:, 2] > 0]
    table = table[np.argsort(-table[:, 0], kind="stable")]
    lanes = design.standardising().T @ design.terms.lanes(table[:, 5:].astype(np.float32), design.chosen)
    lanes[0] = 0  # The baseline takes the intercept's place.
    times, counts, events = -table[:, 0], table[:, 2], table[:, 1] * table[:, 2]
    ids = (table[:, 3].astype(np.uint64) << np.uint64(32)) + table[:, 4].astype(np.uint64)
    users = np.unique(ids, return_inverse=True)[1]
    firsts, lasts = np.searchsorted(times, times), np.searchsorted(times, times, "right") - 1

    def so_far(steps: Floats) -> Floats:
        """For each row, the sum over all rows whose time is at most its own."""
        return np.cumsum(steps[..., ::-1], axis=-1)[..., ::-1][..., firsts]

    def sums(weights: Floats, need: Need, stride: int) -> Sums:
        margins = weights @ lanes
        risks = counts * np.exp(np.maximum(margins - margins.max(initial=0), -300))
        at_risk = np.cumsum(risks)[lasts]
        means, jumps = np.cumsum(lanes * risks, axis=1)[:, lasts] / at_risk, events / at_risk
        expected = risks * so_far(jumps)
        meat: Floats
        hessian = meat = _square(lanes * np.sqrt(expected)) - _square(means * np.sqrt(events))
        if need == "meat":
            scores = (lanes - means) * events - lanes * expected + risks * so_far(means * jumps)
            meat = _square(np.array([np.bincount(users, each) for each in scores]))
        return Sums(lanes @ (expected - events), hessian, meat)

    return sums


def fit_exactly(problem: Problem, population: Population, rows: float, users: float) -> Estimate:
    """The estimate from this many `rows` of this many `users`. Predictions use it too, unless it is unstable."""
    sums = _partial_likelihood(problem, population) if problem.hazards else _likelihood(problem, population, rows)
    gradient, curvature = _typical(problem)
    weight, start, size = problem.summary.rows / rows, problem.start.ravel(), problem.start.size
    dispersion = weight * (1.0 if problem.classes or problem.hazards else (gradient / 2.4) ** 2 / curvature)
    newton, stride = _Newton(problem, population, sums, dispersion), int(rows / (_SAMPLE * size))
    if stride > 3 and not (problem.hazards or problem.is_linear) and population.rounds_left is None:
        start = newton.run(start, prior=0.1 * stride, stride=stride)[0]
    value, step, final = newton.run(start)
    kept = newton.kept
    inverse = _inverse(final.hessian, kept)
    covariance = inverse @ final.meat @ inverse
    if 1 < users < rows and not problem.hazards:  # This is the usual correction for few clusters.
        covariance *= users / (users - 1) * (rows - 1) / max(rows - kept.sum(), 1)
    running = not problem.is_linear and np.abs(step).max() > _RUNNING

    summary, applied, count = problem.summary, value, kept.sum() / problem.start.shape[1]
    informative = users * (1 - float(summary.mean.max()) if problem.classes else 1 - summary.zeros)
    unknown = np.column_stack([np.eye(size)[:, ~kept | (users <= kept.sum() or informative < 0.9)], step * running])
    few = informative < _USERS_PER_WEIGHT * count
    prior = count / (0.5 if problem.is_linear else 4.0) if few else _WEAK_PRIOR
    if running or users < 3 * count:
        applied = newton.run(problem.start.ravel(), prior, monotone=True)[0]
    elif few:  # With so few users the sandwich is too rough, so only its size is used.
        spread = np.trace(inverse @ final.meat) / max(kept.sum(), 1) * (users / (users - count)) ** 2
        applied = problem.shrunk(value, inverse * spread, np.ones(len(problem.start)))
    elif (held := problem.monotone(value, inverse)) is not value:
        applied = newton.run(held, 1e-6, monotone=True)[0]
    return Estimate(value, covariance, applied, unknown)


@attrs.define(eq=False)
class _Newton:
    """Newton's method, which halves a step that overshoots. A score's variance is `dispersion` times the Hessian."""

    problem: Problem
    population: Population
    sums: Callable[[Floats, Need, int], Sums]
    dispersion: float
    kept: Bools = attrs.field(init=False)  # The weights that are not aliased, once a run without a prior has looked.

    def run(
        self, weights: Floats, prior: float = 0.0, stride: int = 1, monotone: bool = False
    ) -> tuple[Floats, Floats, Sums]:
        """The best weights, the last step, and the sums before it. `prior` is the precision of a normal prior."""
        problem, size = self.problem, len(weights)
        penalty = np.full(size, prior * self.dispersion / problem.scale**2)
        penalty[: problem.start.shape[1]] *= _WEAK_PRIOR / max(prior, _WEAK_PRIOR)
        step, gain, kept = np.zeros(size), np.inf, np.ones(size, np.bool_)
        sums = Sums(step, np.eye(size), np.eye(size))
        for done in range(min(_MOST_STEPS, left if (left := self.population.rounds_left) is not None else _MOST_STEPS)):
            last = self.population.rounds_left == 1 or done == _MOST_STEPS - 1
            last_likely = last or gain < _NEAR or (problem.is_linear and done)
            sums = self.sums(weights, "meat" if last_likely and not prior else "hessian", stride)
            score = sums.score + penalty * (weights - problem.start.ravel())
            if score @ step > max(gain, _NEAR) * self.dispersion and not last:
                step, gain = step / 2, gain / 2
                weights = weights - step
                continue
            if not (done or prior):
                kept = self.kept = _independent(sums.hessian)
            hessian = sums.hessian + np.diag(penalty)
            inverse, aliased = _inverse(hessian, kept), np.where(kept, 0, weights - problem.start.ravel())
            goal = weights - aliased - inverse @ (score - hessian @ aliased)
            step = (problem.monotone(goal, inverse) if monotone else goal) - weights
            if not problem.is_linear and (moved := np.abs(step).max()) > _LONGEST_STEP:
                step *= _LONGEST_STEP / moved
            weights, gain = weights + step, -float(score @ step) / self.dispersion
            if gain < (size * stride if stride > 1 else _CONVERGED) and (last_likely or prior):
                break
        return weights, step, sums


def _independent(hessian: Floats) -> Bools:
    """Which weights are not aliased with earlier ones, by Cholesky's elimination."""
    left, kept = hessian.copy(), np.zeros(len(hessian), np.bool_)
    for j, whole in enumerate(np.diag(hessian)):
        kept[j] = left[j, j] > _ALIASED * max(whole, 1e-3 * hessian[0, 0])
        if kept[j]:
            left[j:, j:] -= np.outer(left[j:, j], left[j, j:] / left[j, j])
    return kept


def _inverse(hessian: Floats, kept: Bools) -> Floats:
    """The inverse among the `kept` weights, and 0 for the others."""
    inverse, among = np.zeros_like(hessian), np.ix_(kept, kept)
    values, axes = np.linalg.eigh(hessian[among])
    inverse[among] = (axes / np.maximum(values, 1e-14 * values.max(initial=1e-280))) @ axes.T
    return inverse
