"""Noisy Gram matrices, with which correlated inputs are whitened."""

import math

import numpy as np

from hedgerow_core import Floats, Purpose, Statistic
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator

_EIGENVALUE_FLOOR = 0.55  # in standard deviations of an entry's noise, so that no direction is blown up by chance
_LEAST_EIGENVALUE = 1e-3  # as a part of their mean


def measure_gram(estimator: ScaleEstimator, products: Statistic, guess: Floats, share: float) -> Floats:
    """The Gram matrix of inputs whose mean square is about 1, from their `products` once a `guess` has whitened them.

    Each measurement so resolves directions that the last one's noise hid, as in CoinPress (Biswas et al. 2020).
    """
    answer, users = (
        estimator.boosting.population.ask(products, share, "correlations", Purpose.FEATURES),
        estimator.summary.users,
    )
    noisy, root = answer.total.reshape(guess.shape) / users, matrix_power(guess, 0.5)
    gram = root @ denoise_gram((noisy + noisy.T) / 2, max(answer.sigma / users / math.sqrt(2), 1e-6)) @ root
    return np.asarray(gram / np.diag(gram).mean())  # which undoes what clipping took


def denoise_gram(noisy: Floats, sigma: float) -> Floats:
    """Noise pushes eigenvalues apart, and this pulls them back (Bun et al. 2016, rotationally invariant estimator)."""
    values, vectors = np.linalg.eigh(noisy)
    gaps = values[:, None] - values
    values = np.maximum(np.sort(values - 2 * sigma**2 * (gaps / (gaps**2 + sigma**2)).sum(axis=1)), 0)
    return np.asarray((vectors * (values + _EIGENVALUE_FLOOR * sigma + _LEAST_EIGENVALUE * values.mean())) @ vectors.T)


def matrix_power(symmetric: Floats, power: float) -> Floats:
    values, vectors = np.linalg.eigh(symmetric)
    return np.asarray((vectors * np.maximum(values, 1e-12 * values[-1]) ** power) @ vectors.T)
