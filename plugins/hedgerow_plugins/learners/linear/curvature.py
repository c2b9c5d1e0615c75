"""The Hessian and the meat of the sandwich, estimated from noisy sums and from what earlier ones showed."""

import functools
from typing import Self

import attrs
import numpy as np

from hedgerow_core import Answer, Bools, Floats

_FLOOR = 0.7  # No eigenvalue is taken to be under this many times its error.
_FLATTEST = 1e-5  # No direction is stretched beyond this variance of the standardised terms.
_INFORMED = 2.0  # A term's curvature is believed if it is this many times its noise.


@attrs.frozen(eq=False)
class Curvature:
    """A Hessian in whitened coordinates, by term and then by free margin.

    Attributes:
        whitening: It takes weights of the whitened terms to those of the standardised ones. The first stays constant.
        doubt: The Hessian's squared error along a direction, as a part of its squared size.
    """

    hessian: Floats
    whitening: Floats
    doubt: float

    @property
    def free(self) -> int:
        return len(self.hessian) // len(self.whitening)

    @property
    def trace(self) -> float:
        return float(np.trace(self.hessian))

    @functools.cached_property
    def gram(self) -> Floats:
        """The Hessian's sum over the margins."""
        terms = len(self.whitening)
        return np.asarray(np.einsum("akbk->ab", self.hessian.reshape(terms, self.free, terms, self.free)))

    @functools.cached_property
    def moments(self) -> Floats:
        """The mean products of the standardised terms, with each row weighted by its curvature."""
        undoing = np.linalg.inv(self.whitening)
        return np.asarray(undoing.T @ self.gram @ undoing / self.gram[0, 0])

    @functools.cached_property
    def solving(self) -> Floats:
        """It takes a whitened score to the change in the standardised weights that causes it."""
        return np.kron(self.whitening, np.eye(self.free)) @ np.linalg.inv(self.hessian)

    def movement(self, change: Floats) -> float:
        """The root mean square by which a change in the standardised weights moves the margins."""
        change = change.reshape(-1, self.free)
        return float(np.sqrt(np.sum(change * (self.moments @ change)) / self.free))

    def measured(self, answer: Answer) -> Self:
        """After a noisy sum of the Hessian, or of its `gram` alone."""
        terms, free = len(self.whitening), self.free
        if answer.steps.size == self.hessian.size:
            by_weight = answer.total.reshape(terms, terms, free, free).transpose(0, 2, 1, 3)
            hessian, doubt = _denoised(by_weight, answer.sigma, self.hessian, self.doubt)
            return attrs.evolve(self, hessian=_floored(hessian, _FLOOR * doubt**0.5), doubt=doubt)
        gram, doubt = _denoised(answer.total, answer.sigma, self.gram, self.doubt)
        change = np.linalg.cholesky(_floored(gram, _FLOOR * doubt**0.5)) @ np.linalg.inv(np.linalg.cholesky(self.gram))
        change = np.kron(change, np.eye(free))
        return attrs.evolve(self, hessian=_floored(change @ self.hessian @ change.T, 1e-3), doubt=1.0)

    def hidden(self, answer: Answer) -> Bools:
        """The standardised terms whose curvature in that sum may be all noise, as a rare category's may."""
        terms = len(self.whitening)
        blocks = answer.total.reshape(terms, terms, *[round((answer.steps.size / terms**2) ** 0.5)] * 2)
        centred = np.linalg.inv(self.whitening) * (np.arange(terms) > 0)[:, None]
        curvatures = np.sum(centred * (np.einsum("abkk->ab", blocks) @ centred), axis=0)
        noise = answer.sigma * blocks.shape[-1] ** 0.5 * np.square(centred).sum(axis=0)
        return np.asarray(curvatures < _INFORMED * noise)

    def whitened(self, change: float) -> Self:
        """In the coordinates that it whitens itself, for a point at which it has changed by about this part."""
        whitening = np.linalg.inv(np.linalg.cholesky(self.moments + _FLATTEST * np.eye(len(self.moments)))).T
        moving = np.kron(np.linalg.solve(self.whitening, whitening), np.eye(self.free))
        stretches = np.linalg.eigvalsh(self.gram)
        doubt = self.doubt * (stretches.mean() * np.mean(1 / stretches)) ** 2 + change**2
        return type(self)(moving.T @ self.hessian @ moving, whitening, min(float(doubt), 1.0))

    def meat(self, clipped: Answer, trace: Answer) -> Floats:
        """The sum of the outer squares of the users' scores. Where noise hides its shape, that is the Hessian's."""
        whole, seen = max(trace.total.item(), trace.sigma), clipped.total.reshape(self.hessian.shape)
        prior = self.hessian * np.clip(np.trace(seen), whole / 4, whole) / self.trace
        shape = _floored(_denoised(seen, clipped.sigma, prior, 0.0)[0], 0.0)
        return np.asarray(shape * whole / np.trace(shape))


def _floored(matrix: Floats, part: float) -> Floats:
    """With no eigenvalue under this part of their mean."""
    values, axes = np.linalg.eigh(matrix)
    return np.asarray((axes * np.maximum(values, part * abs(values.mean()))) @ axes.T)


def _denoised(total: Floats, sigma: float, prior: Floats, doubt: float) -> tuple[Floats, float]:
    """A symmetric matrix from its noisy sum and a prior, and the `doubt` that is left.

    Its size and its shape are each shrunk towards the prior's, by empirical Bayes. A direction that stands out from
    the noise's semicircle is shrunk less (Benaych-Georges and Nadakuditi 2011).
    """
    size = len(prior)
    seen, mean = total.reshape(size, size), float(np.trace(prior)) / size
    gap, noise = float(np.trace(seen)) / size - mean, sigma**2 / size
    unknown = max(gap**2 - noise, doubt * mean**2)
    scaled = max(mean + gap * unknown / (unknown + noise), mean / 20, min(noise**0.5, mean))
    prior = prior * scaled / mean
    gaps = (seen + seen.T) / 2 - prior
    # The terms' variances and means are the likeliest to differ from the prior's, so each has a gain of its own.
    for own, noise in (np.diag_indices(size), sigma**2), ((0, slice(1, None)), sigma**2 / 2):
        moved = np.zeros_like(gaps)
        moved[own] = gaps[own] * (1 - 2 * noise / max(float(np.mean(gaps[own] ** 2)), 2 * noise))
        moved = np.triu(moved) + np.triu(moved, 1).T
        prior, gaps = prior + moved, gaps - moved
    values, axes = np.linalg.eigh(gaps)
    noise = sigma**2 * (size + 1) / 2
    unknown = max(float(np.mean(values**2)) - noise, doubt * scaled**2, noise / size)
    gain = unknown / (unknown + noise)
    values = np.sign(values) * np.maximum(gain * np.abs(values), np.sqrt(np.maximum(values**2 - 4 * noise, 0)))
    return prior + (axes * values) @ axes.T, gain * noise / scaled**2
