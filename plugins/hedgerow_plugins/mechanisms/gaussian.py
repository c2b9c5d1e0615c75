"""The Gaussian mechanism, accounted exactly."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist

import attrs
import numpy as np
from randomgen import ChaCha

from hedgerow_core import Floats, HedgerowError, Ints
from hedgerow_plugins.mechanisms.profiles import gaussian_delta, last_true, sampled_excess

_SMOOTH, _WIDEST = 2.0**28, 2.0**58
_NARROWEST = 8.0  # steps, for one site's part of the noise
_FAR = 6.0  # standard deviations


@attrs.frozen
class Gaussian:
    """Gaussian noise, rounded to integers.

    A release with noise multiplier z costs mu^2 = 1 / z^2, and costs add up exactly (Gaussian DP: Dong, Roth and Su
    2022), also when they are chosen adaptively (Smith and Thakurta 2022).
    """

    def capacity(self, epsilon: float, delta: float) -> float:
        return _largest_mu(epsilon, delta) ** 2

    def epsilon(self, cost: float, delta: float) -> float:
        return last_true(lambda epsilon: cost > 0 and gaussian_delta(math.sqrt(cost), epsilon) > delta, 1e-12, 1e13)

    def noise_multiplier(self, cost: float) -> float:
        return 1 / math.sqrt(cost)

    def plan(self, costs: Sequence[float], rates: Sequence[float], delta: float) -> list[float]:
        """The least noise at which the whole plan leaks no more than one Gaussian release of the summed cost.

        That holds at every epsilon, but for `delta`, so the plan composes with adaptive releases like any other.
        """
        steps = Counter(zip(costs, rates, strict=True))

        def multiplier(cost: float, rate: float, boost: float) -> float:
            # Inverts mu^2 = rate^2 (exp(1 / z^2) - 1), the limit of many sampled releases (Bu et al. 2020).
            return 1 / math.sqrt(cost if rate == 1 else max(cost, math.log1p(boost * cost / rate**2)))

        def safe(boost: float) -> bool:
            sampled = {(multiplier(*step, boost), step[1]): count for step, count in steps.items() if step[1] < 1}
            mu = math.sqrt(sum(cost * count for (cost, rate), count in steps.items() if rate < 1))
            return not sampled or (delta > 0 and sampled_excess(sampled, mu, delta) <= delta)

        # At the low end sampling earns nothing, which is always safe.
        boost = last_true(safe, min(rates) ** 2, 1.0, steps=12)
        return [multiplier(cost, rate, boost) for cost, rate in zip(costs, rates, strict=True)]

    def tail(self, delta: float) -> float:
        return -NormalDist().inv_cdf(delta)

    def noise_part(self, scale: float, parts: int) -> float:
        """Rounded Gaussians add up like unrounded ones, unless they are narrow (docs/explanation/sites.md)."""
        return min(max(1 / parts, (_NARROWEST / scale) ** 2), 1.0)

    def noise(self, shape: tuple[int, ...], scale: float, key: bytes) -> Ints:
        if not scale < _WIDEST:
            raise HedgerowError("a release has so little budget that its noise would not fit 64 bits; raise epsilon")
        generator = np.random.Generator(ChaCha(key=int.from_bytes(key), rounds=8))
        noise: Ints = np.rint(scale * _standard_normal(generator, shape)).astype(np.int64)
        if scale > _SMOOTH:
            # Wide floats favour some integers over their neighbours, so low bits would show through (Mironov 2012).
            noise += np.rint(generator.normal(0.0, scale * 2.0**-24, shape)).astype(np.int64)
        return noise


def _standard_normal(generator: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """numpy's tails have gaps, and end near 12, which a large epsilon would reach. So far draws are made again."""
    draws = generator.standard_normal(shape)
    for far in np.flatnonzero(np.abs(draws) > _FAR):
        draws.flat[far] = math.copysign(_beyond(generator, _FAR), draws.flat[far])
    return draws


def _beyond(generator: np.random.Generator, edge: float) -> float:
    """A normal draw, given that it is past the edge (Marsaglia 1964). Its exponential has no largest value."""
    while True:
        halvings = 0
        while generator.random() < 0.5:
            halvings += 1
        draw = math.sqrt(edge**2 + 2 * (halvings * math.log(2) - math.log(generator.uniform(0.5, 1))))
        if generator.random() * draw < edge:
            return draw


@functools.lru_cache
def _largest_mu(epsilon: float, delta: float) -> float:
    return last_true(lambda mu: gaussian_delta(mu, epsilon) <= delta, 1e-12, 1e6)
