"""Mean predictions beside mean outcomes, for classes and numbers alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hedgerow_core import Floats

_DECILES = 10


def compared(predicted: Any, observed: Any, signed: bool = False) -> dict[str, Any]:
    """The mean prediction beside the mean outcome. Their ratio is left out if outcomes are `signed`."""
    means = {"predicted": predicted, "observed": observed}
    return means if signed else means | {"predicted_over_observed": predicted / observed}


def by_decile(predicted: Floats, happened: Floats, weights: Floats, exposure: Floats) -> dict[str, Any]:
    """Means per unit of exposure: overall, and in tenths of the exposure by predicted rate. Ties stay together."""
    rates, mass, signed = np.nan_to_num(predicted / exposure), weights * exposure, bool(happened.min() < 0)
    edges = np.quantile(rates, np.arange(1, _DECILES) / _DECILES, weights=mass, method="inverted_cdf")
    decile = np.searchsorted(edges, rates)
    total, said, seen = (np.bincount(decile, each) for each in (mass, weights * predicted, weights * happened))
    tenths = {
        k + 1: {"rows": int((decile == k).sum()), **defined(compared(said[k] / total[k], seen[k] / total[k], signed))}
        for k in np.flatnonzero(total).tolist()
    }
    return defined(compared(said.sum() / total.sum(), seen.sum() / total.sum(), signed)) | {"by_decile": tenths}


def defined(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Exact metrics as plain numbers, without those that these rows leave undefined."""
    return {name: float(value) for name, value in metrics.items() if not np.isnan(value)}
