"""How well a model of a time to event ranks the rows, and how near its risks are to what happened."""

from typing import Any

import numpy as np

from hedgerow_core import Floats, HedgerowError
from hedgerow_plugins.targets.event.exact import RiskSets, ratio
from hedgerow_plugins.targets.event.hazards import Hazards

CURVES = 4  # The curves are drawn for this many bands of risk.
_POINTS = 16
_Z = 1.959964


def chosen_time(model: Hazards, at: Any) -> float:
    """The time at which risks are compared with outcomes. By default it is the median follow-up in training."""
    at = model.median_follow_up if at is None else at
    if model.risk(np.ones(1), at).ndim != 1:
        raise HedgerowError("at: evaluate compares risks at one time, so give one number")
    return float(at)


def exact_metrics(model: Hazards, hazards: Floats, target: Floats, weights: Floats, at: Any) -> dict[str, Any]:
    """A figure that the rows cannot give, such as a risk after they were all censored, is left out."""
    at, sets = chosen_time(model, at), RiskSets(target[:, 0], target[:, 1] > 0, weights)
    figures = {"concordance": sets.concordance(hazards), "calibration_slope": sets.slope(np.log(hazards)), "at": at}
    risks, constant = model.risk(hazards, at), {"concordance": 0.5}
    if not model.baseline.end:  # An imported model has no baseline, so it can only rank.
        return {name: value for name, value in figures.items() if name != "at" and np.isfinite(value)}
    figures["predicted"] = float(np.average(risks, weights=weights))
    if at <= sets.times[-1] or sets.survival[-1] == 0:
        figures["observed"] = float(1 - sets.until(sets.survival, at, 1.0))
        figures["brier"] = sets.brier(risks, at)
        constant["brier"] = sets.brier(np.full(len(risks), figures["observed"]), at)
    edges = np.quantile(hazards, np.arange(1, CURVES) / CURVES, weights=weights, method="inverted_cdf")
    bands = np.where(weights > 0, np.searchsorted(edges, hazards), -1)
    curves = [
        _curve(model, hazards[bands == band], target[bands == band], weights[bands == band] / weights.sum())
        for band in np.unique(bands[bands >= 0])
    ]
    known = {name: value for name, value in figures.items() if np.isfinite(value)}
    return known | {"constant": constant, "curves": curves}


def _curve(model: Hazards, hazards: Floats, target: Floats, weights: Floats) -> dict[str, list[float]]:
    """Predicted and observed survival, the latter with Greenwood's interval on the log-log scale."""
    sets = RiskSets(target[:, 0], target[:, 1] > 0, weights * weights.sum() / (weights @ weights))
    times = np.linspace(0, min(model.follow_up[-2], np.inf if sets.survival[-1] == 0 else sets.times[-1]), _POINTS + 1)
    at_risk, survival = sets.at_risk(), sets.until(sets.survival, times, 1.0)
    variance = sets.until(np.cumsum(ratio(sets.failed, at_risk * (at_risk - sets.failed))), times, 0.0)
    power = np.exp(_Z * ratio(variance**0.5, -np.log(np.maximum(survival, 1e-300))))
    curve = {
        "share": np.array([weights.sum()]),
        "times": times,
        "predicted": np.array([1 - np.average(model.risk(hazards, time), weights=weights) for time in times]),
        "observed": survival,
        "low": survival**power,
        "high": survival ** (1 / power),
    }
    return {name: values.tolist() for name, values in curve.items()}
