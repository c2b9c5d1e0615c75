"""Newton's method on noisy sums, and a sandwich estimate that includes the noise.

Each stage measures the score and the Hessian, in coordinates that the last stage's Hessian whitens. The earlier stages
only find a point near the answer. The last takes most of the budget, and the estimate is one unshrunk step from there.

Where noise blurs the Hessian, one long step would miss. A stage then takes many short ones, and the step starts from
their mean (Polyak and Juditsky 1992).
"""

from typing import Any

import attrs
import numpy as np
import scipy

from hedgerow_core import Answer, Floats, Population, Purpose
from hedgerow_plugins.learners.linear.bounds import MATRIX_NOISE, Limits, ScoreBound
from hedgerow_plugins.learners.linear.curvature import Curvature
from hedgerow_plugins.learners.linear.equation import TIME_TERMS, Equation, EquationSums
from hedgerow_plugins.learners.linear.problem import THIN, Estimate, Problem

# These are shares of the budget: in the last stage, and in the earlier ones together.
_LAST = {"score": 0.42, "hessian": 0.13, "meat": 0.045, "trace": 0.025}
_EARLIER = {"score": 0.17, "hessian": 0.16, "lengths": 0.05}
_GROWTH = 6.0  # The last of the earlier stages gets this many times the first's share.
_TILT = 0.7  # The last scores get up to this much more of the budget, where the Hessian is either hidden or plain.
_SIGNALS, _STAGES = (1, 30, 100, 1000), (3, 5, 6, 10)  # The number of stages follows the users per noise and term.
_BLURRED = 0.25  # Beyond this much noise in the last Hessian, as a part of its size, over all margins, steps are short.
_STEPS = 6, 20  # An earlier stage then takes up to so many, for few and for many weights. The last takes thrice that.
_RATE, _MOMENTUM = 0.5, 0.7  # With an exact Hessian, a short step would go this part of the way.
_ROOM = 1.3  # The steps' prior is this many times as wide as the likeliest, so that effects can grow.
_LONGEST_STEP = 1.5  # Under a curved link, a step moves the margins by at most this root mean square.
_CURVING = 0.4  # A step that moves the margins by 1 changes the Hessian by about this part.
_INVERTING = 3.0  # To second order, an error in the Hessian adds this many times its square to the inverse's square.
_SUPPORT = 6.0  # Rows that lie so many standard deviations from the mean have almost no weight in the equation.
_WIDEST = 12_000  # A row's part in the Hessian has at most this many values for each term.


def fit_noisily(problem: Problem, population: Population) -> Estimate:
    """Spend all that is left of the budget."""
    return _Newton(problem, population.portion(population.remaining)).run()


class _Newton:
    """The state between stages. The weights are those of the standardised terms, and then of any baseline hazard."""

    def __init__(self, problem: Problem, population: Population) -> None:
        self.problem, self.population, summary = problem, population, problem.summary
        extra = TIME_TERMS * problem.hazards
        self.standardising = scipy.linalg.block_diag(problem.design.standardising(), np.eye(extra))
        self.weights: Floats = np.pad(problem.start, ((0, extra), (0, 0))).ravel()
        self.noise, terms = population.noise_multiplier(1.0) * summary.holders**0.5, len(self.standardising)
        score_noise, hessian_noise = (self.noise / _LAST[of] ** 0.5 for of in ("score", "hessian"))
        self.limits = limits = Limits.of(problem, terms, score_noise, hessian_noise)
        self.bound = ScoreBound.of(problem, limits, terms, score_noise)
        rows = summary.rows * min(limits.curvature / np.trace(limits.typical) / terms, 1.0)
        self.curvature = Curvature(np.kron(np.eye(terms), limits.typical) * rows, np.eye(terms), doubt=0.3)
        self.leap = np.zeros_like(self.weights)  # This is the numbers' last long step under a curved link.
        self.effect_size = 2 / terms**0.5  # The steps are shrunk by a prior of this size.

    def run(self) -> Estimate:
        signal, rounds = self.problem.summary.users / self.noise / len(self.standardising), self.population.rounds_left
        stages, blur = round(float(np.interp(np.log(signal), np.log(_SIGNALS), _STAGES))), self._blur(_LAST["hessian"])
        blurred = blur * self.curvature.free > _BLURRED
        steps = round(np.clip(len(self.weights) / 3, *_STEPS) * min(blur, 1)) if blurred else 1
        if rounds:
            stages = min(stages, rounds)
            steps = max(min(steps, rounds // (stages + 2)), 1)
        if stages == 1:  # No count shows the scores' tail, so its bound must be loose.
            self.bound = attrs.evolve(self.bound, value=min(2 * self.bound.value, self.bound.most))
        tilt = 1 + _TILT * (min(blur, 1) if steps > 1 else max(1 - 1 / self.limits.evenness, 0))
        earlier = {of: share for of, share in _EARLIER.items() if of != "lengths" or self.bound.least < self.bound.most}
        parts = np.geomspace(1, _GROWTH, stages - 1)
        for part in parts / parts.sum() / tilt:
            self._approach({of: share * part for of, share in earlier.items()}, steps)
        last = _LAST | {"score": _LAST["score"] * tilt**2}
        left = self.population.remaining / sum(last.values())
        return self._estimate({of: share * left for of, share in last.items()}, 3 * steps if steps > 1 else 1)

    def _approach(self, shares: dict[str, float], steps: int) -> None:
        """An earlier stage, which moves the weights and learns the bounds and coordinates for the next."""
        first, answers = self.weights, self._measure(shares, steps)
        covariance = self._covariance(self.bound.dispersion * self.curvature.hessian, answers["score"], steps)
        point, score = self._descend(answers["score"], shares["score"], steps, covariance)
        size = self.problem.effect_size(point - self.curvature.solving @ score, covariance, self._spreads())
        self.effect_size = max(_ROOM * size, self.effect_size / 2)
        if "lengths" in answers:
            self.bound = self.bound.following(answers["lengths"], self.curvature.trace)
        self.curvature = self.curvature.whitened(_CURVING * self._movement(self.weights - first) / 2)
        if steps == 1 and not self.problem.is_linear:
            amounts = np.repeat(self.problem.design.is_amount, self.curvature.free)
            self.leap[: len(amounts)] = amounts * (self.weights - first)[: len(amounts)]

    def _estimate(self, shares: dict[str, float], steps: int) -> Estimate:
        """The last stage."""
        problem, count, answers = self.problem, self.problem.start.size, self._measure(shares, steps)
        curvature, spreads, noise = self.curvature, self._spreads(), answers["score"].sigma / steps**0.5
        covariance = self._covariance(curvature.meat(answers["meat"], answers["trace"]), answers["score"], steps)
        point, score = self._descend(answers["score"], shares["score"], steps, covariance)
        step = -curvature.solving @ score
        prior = problem.prior(spreads, problem.effect_size(point + step, covariance, spreads))
        applied = problem.shrinking(covariance, prior)(point + self._rate(steps) * step)
        applied = problem.monotone(point + self._trusted(applied - point), covariance)

        # The step is wrong by as much as the Hessian is: from its noise, and from its change along the step.
        moved = self._movement(step)
        wrong = (curvature.doubt + min(_CURVING * moved, 1) ** 2) * max(np.mean(np.square(score)) - noise**2, 0)
        wrong += _INVERTING * curvature.doubt * noise**2 * (steps > 1)
        covariance = covariance + wrong * curvature.solving @ curvature.solving.T
        covariance += min(_CURVING * moved**2, 1) ** 2 * np.outer(step, step)
        hidden = np.repeat(curvature.hidden(answers["hessian"]), curvature.free)
        return Estimate(
            (point + step)[:count],
            covariance[:count, :count],
            applied[:count],
            unknown=np.eye(count)[:, hidden[:count]],
            level_error=float(noise * curvature.free / curvature.gram[0, 0]),
            support=self._support(spreads),
        )

    def _descend(self, first: Answer, share: float, steps: int, covariance: Floats) -> tuple[Floats, Floats]:
        """Take the `steps`, of which the `first` score is known. It gives the mean point, and the mean score."""
        shrink = self.problem.shrinking(covariance, self.problem.prior(self._spreads(), self.effect_size))
        points, scores, change = [self.weights], [], np.zeros_like(self.weights)
        for step in range(steps):
            scores.append((self._ask({"score": share / steps})["score"] if step else first).total.ravel())
            goal = shrink(self.weights - self.curvature.solving @ scores[-1])
            change = self._trusted(_MOMENTUM * change + self._rate(steps) * (goal - self.weights))
            self.weights = self.weights + change
            points.append(self.weights)
        if steps > 1:  # The last point is far noisier than the mean of the later ones.
            self.weights = np.mean(points[steps // 2 :], axis=0)
        return np.mean(points[:-1], axis=0), np.mean(scores, axis=0)

    def _measure(self, shares: dict[str, float], steps: int) -> dict[str, Answer]:
        """A stage's first round trip, which updates the Hessian."""
        answers = self._ask(shares | {"score": shares["score"] / steps})
        self.curvature = self.curvature.measured(answers["hessian"])
        return answers

    def _ask(self, shares: dict[str, float]) -> dict[str, Answer]:
        problem, limits, curvature, size = self.problem, self.limits, self.curvature, len(self.weights)
        equation = Equation(
            terms=problem.design.terms,
            chosen=problem.design.chosen,
            loss=problem.loss,
            whitening=self.standardising @ curvature.whitening,
            weights=np.linalg.solve(curvature.whitening, self.weights.reshape(-1, curvature.free)),
            margins=len(problem.level),
            classes=problem.classes,
            reach=limits.reach,
            curvature=limits.curvature,
            row_cap=problem.summary.row_cap,
            time_unit=problem.summary.exposure * problem.hazards,
            longest=limits.longest,
        )
        # Clipping the meat harder blurs only its shape, since its trace is measured apart.
        quiet = MATRIX_NOISE * self.bound.dispersion * curvature.trace * _LAST["meat"] ** 0.5 / self.noise / size**1.5
        square = self.bound.value**2
        bounds = {"score": self.bound.value, "trace": square, "lengths": 1.0}
        bounds |= {"hessian": limits.curvature * equation.row_cap, "meat": float(np.clip(quiet, square / 4, square))}
        sums: dict[str, Any] = {of: of for of in shares}
        if "hessian" in shares and (self._blur(shares["hessian"]) > 1 or size * curvature.free > _WIDEST):
            sums["hessian"] = "gram"  # With many classes, this sum over them is smaller and less noisy.
        questions = [(EquationSums(equation, sums[of], bounds[of], self.bound.value), shares[of]) for of in shares]
        return dict(zip(shares, self.population.ask_all(questions, "Newton step", Purpose.EFFECTS), strict=True))

    def _blur(self, share: float) -> float:
        """The noise that this share leaves along a direction of the Hessian, as a part of its mean eigenvalue."""
        bound, size = self.limits.curvature * self.problem.summary.row_cap, len(self.weights)
        return float(bound * self.noise * (size / 2 / share) ** 0.5 * size / self.curvature.trace)

    def _covariance(self, meat: Floats, score: Answer, steps: int) -> Floats:
        solving = self.curvature.solving
        return np.asarray(solving @ (meat + score.sigma**2 / steps * np.eye(len(meat))) @ solving.T)

    def _spreads(self) -> Floats:
        """The standard deviations of the standardised terms."""
        moments = self.curvature.moments
        return np.asarray(np.sqrt(np.maximum(np.diag(moments) - moments[0] ** 2, 0))[: len(self.problem.start)])

    def _support(self, spreads: Floats) -> Floats:
        """A straight line that the fit saw well goes on without end. Any other would be a guess far from the mean."""
        reach = np.where(self.problem.is_linear & (spreads > THIN), np.inf, _SUPPORT * np.maximum(spreads, 1))
        return np.asarray(self.curvature.moments[0, : len(spreads)] + np.outer([-1, 1], reach))

    def _rate(self, steps: int) -> float:
        return 1.0 if steps == 1 else float(_RATE / (1 + 2 * np.sqrt(self.curvature.doubt)))

    def _movement(self, change: Floats) -> float:
        """How far a change in the weights moves the margins along the link's curve."""
        return 0.0 if self.problem.is_linear else self.curvature.movement(change)

    def _trusted(self, change: Floats) -> Floats:
        """A step of bounded length, which takes a number's weight back by at most half of its last long step.

        A step that overshoots hides far rows from the Hessian, so each would otherwise undo the last by more.
        """
        change = np.where(change * self.leap < 0, np.clip(change, *np.outer([-0.5, 0.5], np.abs(self.leap))), change)
        return change / max(self._movement(change) / _LONGEST_STEP, 1)
