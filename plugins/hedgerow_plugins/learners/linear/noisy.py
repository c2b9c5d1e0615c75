"""Newton's method on noisy sums, and a sandwich estimate that includes the noise.

Each round measures the score and the Hessian, in coordinates that the last round's Hessian whitens. The early rounds
only find a point near the answer. The last takes most of the budget, and the estimate is one unshrunk step from there.
"""

from typing import Any

import attrs
import numpy as np
from scipy.linalg import block_diag

from hedgerow_core import Answer, Floats, Population, Purpose
from hedgerow_plugins.learners.linear.equation import EDGES, TIME_TERMS, Equation, EquationSums
from hedgerow_plugins.learners.linear.problem import Estimate, Problem, contrasts

# These are shares of the budget: in the last round, and in the earlier ones together.
_LAST = {"score": 0.42, "hessian": 0.13, "meat": 0.045, "trace": 0.025}
_EARLIER = {"score": 0.17, "hessian": 0.16, "lengths": 0.05}
_GROWTH = 6.0  # The last of the earlier rounds gets this many times the first's share.
_SIGNALS, _STAGES = (1, 30, 100, 1000), (3, 5, 6, 10)  # The number of stages follows the users per noise and term.
_MOST_STEPS, _MOMENTUM = 20, 0.7  # An earlier stage takes at most this many steps, and the last three times as many.
_RATE = 0.5  # With an exact Hessian, a short step would go this part of the way.
_TILT = 0.7  # The last scores get up to this much more of the budget, where the Hessian is either hidden or plain.
_ROOM = 1.3  # The steps' prior is this many times as wide as the likeliest, so that effects can grow.
_INFORMED = 2.0  # A term whose curvature is under this many times its noise has no bounded interval.
_BLURRED = 0.25  # Beyond this much noise in the last Hessian, as a part of its size, steps are short.
_SLOW = 3.0  # To second order, an error in the Hessian adds this many times its square to the inverse's square.
_SCORE_NOISE = 0.25  # The weights are as even as they can be while noise adds this part to the sampling variance,
_HESSIAN_NOISE = 0.2  # and while it moves the Hessian's eigenvalues by this part.
_TIGHTEST, _LOOSEST = 0.5, 50.0  # A row whose squared length is within this many means of it keeps its full weight.
_CLIPPED = 2.0  # The bound on scores clips about this many users per standard deviation of noise.
_VISIBLE = 4.5  # A count is read only if it is this many times its noise.
_LONG_TAIL = 0.4  # Under a curved link, it is this power of a score's length whose tail is exponential.
_LONGEST_STEP = 1.5  # Under a curved link, a step moves the margins by at most this root mean square.
_CURVING = 0.4  # A step that moves the margins by 1 changes the Hessian by about this part.
_WIDEST = 12_000  # A row's part in the Hessian has at most this many values for each term.
_FLATTEST = 1e-5  # No direction is stretched beyond this variance of the standardised terms.


def fit_noisily(problem: Problem, population: Population) -> Estimate:
    """Spend all that is left of the budget."""
    return _Newton(problem, population.portion(population.remaining)).run()


class _Newton:
    """The state between rounds. Weights and the Hessian are those of the standardised terms."""

    def __init__(self, problem: Problem, population: Population) -> None:
        self.problem, self.population, summary = problem, population, problem.summary
        extra = TIME_TERMS * problem.hazards
        self.weights = np.pad(problem.start, ((0, extra), (0, 0)))
        self.terms, self.free = self.weights.shape
        self.standardising = block_diag(problem.design.standardising(), np.eye(extra))
        self.whitening: Floats = np.eye(self.terms)
        self.noise = population.noise_multiplier(1.0) * summary.holders**0.5
        self.equation, typical = self._first_equation()
        self.least, self.most, self.bound = self._first_bounds()
        kept = min(self.equation.curvature / np.trace(typical) / self.terms, 1.0)
        self.hessian = np.kron(np.eye(self.terms), typical) * summary.rows * kept
        self.effect_size = 2 / self.terms**0.5  # The steps are shrunk by a prior of this size.
        self.doubt = 0.3  # This is the Hessian's squared error along a direction, as a part of its squared size.
        self.dispersion = (
            1.0 if problem.classes or problem.hazards else self._gradient(summary.spread) ** 2 / typical.item()
        )

    def _first_equation(self) -> tuple[Equation, Floats]:
        """The equation, whose weights are as even as the noise allows, and a typical row's Hessian."""
        problem, summary, loss = self.problem, self.problem.summary, self.problem.loss
        margins, basis = problem.level[None], contrasts(len(problem.level))
        means = loss.link(margins.copy())[0]
        if len(problem.level) > 1:
            typical = basis.T @ (np.diag(means) - np.outer(means, means)) @ basis
        else:
            typical = means[None] if problem.hazards else loss.gradients(margins, means[:1] * (not problem.classes))[1]
        trace = float(np.trace(typical))
        # The most informative rows are curved more than a typical one.
        high = trace if problem.is_linear else min(2.5 * trace, 1.2 if problem.hazards else np.inf)
        high = min(high, 0.25 if len(problem.level) == 1 else trace) if problem.classes else high
        signal = summary.users / self.noise
        even = _HESSIAN_NOISE * signal * (_LAST["hessian"] / 2) ** 0.5 / self.weights.size**1.5 * trace / high
        even = float(np.clip(even, _TIGHTEST, _LOOSEST))
        reach, self.slack = even * self.terms * high / trace, max(1 - 1 / even, 0) / 2
        if problem.classes or problem.hazards:
            longest = 1.3 if self.free > 1 else 0.65
            reach = _SCORE_NOISE * _LAST["score"] * signal / self.noise * trace / self.free
            reach = float(np.clip(reach, _TIGHTEST * self.terms * longest, _LOOSEST * self.terms))
        design = problem.design
        equation = Equation(
            *(design.terms, design.chosen, loss, self.standardising, self.weights, len(problem.level), problem.classes),
            reach=reach**0.5,
            curvature=even * self.terms * high,
            row_cap=summary.row_cap,
            time_unit=summary.exposure * problem.hazards,
            longest=float(np.clip(even, 1, 3)),
        )
        return equation, typical.astype(np.float64)

    def _gradient(self, distance: float) -> float:
        """The size of the gradient of a typical row whose target lies this far above the mean."""
        margins, loss = self.problem.level[None], self.problem.loss
        return abs(loss.gradients(margins, loss.link(margins.copy())[:, 0] + distance)[0].item())

    def _first_bounds(self) -> tuple[float, float, float]:
        """The least and the most that the bound on a user's score may be, and what it is at first."""
        problem, summary, reach = self.problem, self.problem.summary, self.equation.reach
        if problem.classes or problem.hazards:
            most = reach * summary.row_cap * (self.equation.longest if problem.hazards else 1)
            return reach, most, reach * summary.row_cap**0.5
        # Targets above zero may be too rare to show in a count, and they must not be clipped.
        rare = float(summary.mean[0]) / max(1 - summary.zeros, 1e-6) * (summary.zeros > 0.5)
        least = self._gradient(rare) * min(reach, (2 * self.terms) ** 0.5)
        return least, np.inf, max(least, self._gradient(3 * summary.spread) * (self.terms * summary.row_cap) ** 0.5)

    def run(self) -> Estimate:
        signal = self.problem.summary.users / self.noise / self.terms
        stages = round(float(np.interp(np.log(signal), np.log(_SIGNALS), _STAGES)))
        stages = min(stages, rounds := self.population.rounds_left or stages * _MOST_STEPS * 3)
        # Where noise blurs even the last Hessian, one long step would miss, so many short ones are averaged.
        blur = self._blur(self.weights.size, _LAST["hessian"], float(np.trace(self.hessian)))
        steps = min(round(np.clip(self.weights.size / 3, 6, _MOST_STEPS) * min(blur, 1)), rounds // (stages + 2))
        steps = steps if steps > 1 and blur > _BLURRED else 1
        earlier = {of: share for of, share in _EARLIER.items() if of != "lengths" or self.least < self.most}
        parts, tilt = np.geomspace(1, _GROWTH, stages - 1), 1 + _TILT * (min(blur, 1) if steps > 1 else self.slack)
        for part in parts / parts.sum() / tilt:
            self._stage({of: share * part for of, share in earlier.items()}, steps)
        last = _LAST | {"score": _LAST["score"] * tilt**2}
        left = self.population.remaining / sum(last.values())
        return self._stage({of: share * left for of, share in last.items()}, 3 * steps if steps > 1 else 1)

    def _blur(self, size: int, share: float, trace: float) -> float:
        """The noise along a direction of a Hessian with this many rows, as a part of its mean eigenvalue."""
        bound = self.equation.curvature * self.equation.row_cap
        return float(bound * self.noise * (size / 2 / share) ** 0.5 * size / trace)

    def _stage(self, shares: dict[str, float], steps: int) -> Estimate:
        """Measure the Hessian once and the score `steps` times, and move the weights."""
        problem, last = self.problem, "meat" in shares
        whitening = np.kron(self.whitening, np.eye(self.free))
        prior = whitening.T @ self.hessian @ whitening
        shares["score"] /= steps
        answers = self._ask(shares, float(np.trace(prior)))
        hessian, floor = self._hessian(prior, answers)
        values, axes = np.linalg.eigh(hessian)
        values = np.maximum(values, floor)
        hessian, solved = (axes * values) @ axes.T, whitening @ (axes / values) @ axes.T
        gram, unwhitening = self._gram(hessian), np.linalg.inv(self.whitening)
        standard = unwhitening.T @ gram @ unwhitening / gram[0, 0]
        spreads = np.sqrt(np.maximum(np.diag(standard) - standard[0] ** 2, 0))[: len(problem.start)]

        def length(change: Floats) -> float:
            """The root mean square by which a change of the weights moves the margins along a curved link."""
            change = change.reshape(self.weights.shape) * (not problem.is_linear)
            return float(np.sum(change * (standard @ change)) / self.free) ** 0.5

        noise, first = answers["score"].sigma ** 2 / steps, self.weights.ravel()
        meat = self._meat(hessian, answers) if last else self.dispersion * hessian
        covariance = solved @ (meat + noise * np.eye(len(meat))) @ solved.T
        shrink = problem.shrinking(covariance, problem.prior(spreads, self.effect_size))
        rate, momentum = (1.0, 0.0) if steps == 1 else (_RATE / (1 + 2 * self.doubt**0.5), _MOMENTUM)
        points, scores, change = [], [], np.zeros_like(first)
        for step in range(steps):
            answer = self._ask({"score": shares["score"]}, 0.0)["score"] if step else answers["score"]
            points.append(weights := self.weights.ravel())
            scores.append(answer.total.ravel())
            change = momentum * change + rate * (shrink(weights - solved @ scores[-1]) - weights)
            change /= max(length(change) / _LONGEST_STEP, 1)
            self.weights = self.weights + change.reshape(self.weights.shape)
        point, score = np.mean(points, axis=0), np.mean(scores, axis=0)
        value = point - solved @ score
        size = problem.effect_size(value, covariance, spreads)
        goal = value if steps == 1 else point + rate * (value - point)
        applied = problem.shrinking(covariance, problem.prior(spreads, size))(goal)
        applied = point + (applied - point) / max(length(applied - point) / _LONGEST_STEP, 1)
        if steps > 1:  # The last point is far noisier than the mean of all, which only lags behind.
            self.weights = np.mean([*points[steps // 2 :], self.weights.ravel()], axis=0).reshape(self.weights.shape)
        self.effect_size = max(_ROOM * size, self.effect_size / 2)

        undo, stretches = np.kron(unwhitening, np.eye(self.free)), np.linalg.eigvalsh(gram)
        self.hessian, doubt = undo.T @ hessian @ undo, self.doubt
        self.whitening = np.linalg.inv(np.linalg.cholesky(standard + _FLATTEST * np.eye(self.terms))).T
        self.doubt *= (stretches.mean() * np.mean(1 / stretches)) ** 2
        self.doubt = min(self.doubt + (_CURVING * length(self.weights.ravel() - first) / 2) ** 2, 1.0)
        if "lengths" in answers:
            self._follow(answers["lengths"], float(np.trace(hessian)))

        # The last step is wrong by as much as the Hessian is: from its noise, and from its change along the step.
        moved, count = length(value - point), problem.start.size
        wrong = (doubt + min(_CURVING * moved, 1) ** 2) * np.mean(np.square(score)) + _SLOW * doubt * noise * (
            steps > 1
        )
        return Estimate(
            value[:count],
            (covariance + wrong * solved @ solved.T)[:count, :count],
            problem.monotone(applied, covariance)[:count],
            self._uninformed(answers, unwhitening),
            level_error=float(noise**0.5 * self.free / gram[0, 0]),
        )

    def _uninformed(self, answers: dict[str, Answer], unwhitening: Floats) -> Floats:
        """The directions of those terms whose measured curvature may be all noise, as a rare category's may."""
        whole, count = "hessian" in answers, len(self.problem.start)
        answer = answers["hessian" if whole else "gram"]
        gram, sigma = self._gram(answer.total) if whole else answer.total, answer.sigma * self.free ** (whole / 2)
        centred = unwhitening[:, :count] * (np.arange(self.terms) > 0)[:, None]
        curvatures = np.sum(centred * (gram.reshape(self.terms, -1) @ centred), axis=0)
        hidden = curvatures < _INFORMED * sigma * np.square(centred).sum(axis=0)
        return np.eye(count * self.free)[:, np.repeat(hidden, self.free)]

    def _gram(self, hessian: Floats) -> Floats:
        return np.asarray(np.einsum("akbk->ab", hessian.reshape(self.terms, self.free, self.terms, self.free)))

    def _ask(self, shares: dict[str, float], trace: float) -> dict[str, Answer]:
        weights = np.linalg.solve(self.whitening, self.weights)
        equation = attrs.evolve(self.equation, whitening=self.standardising @ self.whitening, weights=weights)
        curvature, square, size = equation.curvature * equation.row_cap, self.bound**2, self.weights.size
        # Clipping the meat harder blurs only its shape, since its trace is measured apart.
        quiet = _HESSIAN_NOISE * self.dispersion * trace * _LAST["meat"] ** 0.5 / self.noise / size**1.5
        bounds = {"score": self.bound, "hessian": curvature, "gram": curvature, "trace": square, "lengths": 1.0}
        bounds["meat"] = float(np.clip(quiet, square / 4, square))
        if (
            self.free > 1
            and "hessian" in shares
            and (self._blur(size, shares["hessian"], trace) > 1 or size * self.free > _WIDEST)
        ):
            # Noise would hide the whole Hessian, or it is too large, so only its sum over the classes is measured.
            shares = {"gram" if of == "hessian" else of: share for of, share in shares.items()}
        names: list[Any] = list(shares)
        questions = [(EquationSums(equation, of, bounds[of], self.bound), shares[of]) for of in names]
        answers = dict(zip(names, self.population.ask_all(questions, "Newton step", Purpose.EFFECTS), strict=True))
        if whole := answers.get("hessian"):
            by_weight = whole.steps.reshape(self.terms, self.terms, self.free, self.free).transpose(0, 2, 1, 3)
            answers["hessian"] = attrs.evolve(whole, steps=by_weight.reshape(size, size))
        return answers

    def _hessian(self, prior: Floats, answers: dict[str, Answer]) -> tuple[Floats, float]:
        """The whitened Hessian, and the least eigenvalue that its error lets one tell from zero."""
        if "hessian" in answers:
            hessian, self.doubt = _denoised(answers["hessian"], prior, self.doubt)
            return hessian, 0.7 * self.doubt**0.5 * float(np.trace(hessian)) / len(hessian)
        before = self._gram(prior)
        gram, doubt = _denoised(answers["gram"], before, self.doubt)
        values, axes = np.linalg.eigh(gram)
        root = np.linalg.cholesky((axes * np.maximum(values, 0.7 * doubt**0.5 * values.mean())) @ axes.T)
        change = np.kron(root @ np.linalg.inv(np.linalg.cholesky(before)), np.eye(self.free))
        self.doubt = 1.0
        return change @ prior @ change.T, 1e-3 * float(values.mean()) / self.free

    def _meat(self, hessian: Floats, answers: dict[str, Answer]) -> Floats:
        """The sum of the outer squares of the users' scores. Where noise hides its shape, that is the Hessian's."""
        trace = max(answers["trace"].total.item(), answers["trace"].sigma)
        clipped, size = answers["meat"], len(hessian)
        seen = np.clip(np.trace(clipped.total.reshape(size, size)), trace / 4, trace)
        values, axes = np.linalg.eigh(_denoised(clipped, hessian * seen / np.trace(hessian), 0.0)[0])
        values = np.maximum(values, 0)
        return np.asarray((axes * values * trace / values.sum()) @ axes.T)

    def _follow(self, answer: Answer, trace: float) -> None:
        """Bound the scores where only a few users lie beyond. A tail that noise hides is taken to be exponential."""
        counts, edges = answer.total.ravel(), EDGES * self.bound
        clear = np.flatnonzero(counts > (_VISIBLE - 1) * answer.sigma)
        if not len(clear):
            return
        counts = np.where(np.arange(len(counts)) <= clear[-1] + 2, counts, 0)
        above = np.maximum.accumulate(np.cumsum(counts[::-1]))[::-1]
        lengths = np.append(0, edges)
        self.dispersion = float(np.square(1.2 * lengths) @ -np.diff(above, append=0)) / trace or self.dispersion
        few = _CLIPPED * self.noise / _LAST["score"] ** 0.5
        visible = max(_VISIBLE * answer.sigma, few)
        many = min(5 * visible, 0.7 * above[0])
        if many > 1.5 * visible:
            power = 1.0 if self.problem.is_linear else _LONG_TAIL
            places = -np.log(np.maximum(above, answer.sigma))
            far, near = np.interp(-np.log([visible, many]), places, lengths**power)
            bound = (far + (far - near) * np.log(visible / few) / np.log(many / visible)) ** (1 / power)
            bound = self.bound * (bound / self.bound) ** power**0.5  # A longer reach into the tail is less sure.
            self.bound = float(np.clip(bound, max(self.least, edges[0]), self.most))


def _denoised(answer: Answer, prior: Floats, doubt: float) -> tuple[Floats, float]:
    """A symmetric matrix from its noisy sum and a prior, and the `doubt` that is left.

    Its size and its shape are each shrunk towards the prior's, by empirical Bayes. A direction that stands out from
    the noise's semicircle is shrunk less (Benaych-Georges and Nadakuditi 2011).
    """
    size = len(prior)
    seen, mean = answer.total.reshape(size, size), float(np.trace(prior)) / size
    gap, noise = float(np.trace(seen)) / size - mean, answer.sigma**2 / size
    unknown = max(gap**2 - noise, doubt * mean**2)
    scaled = max(mean + gap * unknown / (unknown + noise), mean / 20, min(noise**0.5, mean))
    prior = prior * scaled / mean
    gaps = (seen + seen.T) / 2 - prior
    # The terms' variances and means are the likeliest to differ from the prior's, so each has a gain of its own.
    for own, noise in (np.diag_indices(size), answer.sigma**2), ((0, slice(1, None)), answer.sigma**2 / 2):
        moved = np.zeros_like(gaps)
        moved[own] = gaps[own] * (1 - 2 * noise / max(float(np.mean(gaps[own] ** 2)), 2 * noise))
        moved = np.triu(moved) + np.triu(moved, 1).T
        prior, gaps = prior + moved, gaps - moved
    values, axes = np.linalg.eigh(gaps)
    noise = answer.sigma**2 * (size + 1) / 2
    unknown = max(float(np.mean(values**2)) - noise, doubt * scaled**2, noise / size)
    gain = unknown / (unknown + noise)
    values = np.sign(values) * np.maximum(gain * np.abs(values), np.sqrt(np.maximum(values**2 - 4 * noise, 0)))
    return prior + (axes * values) @ axes.T, gain * noise / scaled**2
