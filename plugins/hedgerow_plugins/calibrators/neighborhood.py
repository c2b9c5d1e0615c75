"""Calibration on nearby rows."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import attrs
import numpy as np
from attrs.validators import gt, lt, optional

from hedgerow_core import CalibrationSample, Bools, Cases, Floats, Promise, Schema, Thresholds
from hedgerow_plugins.calibrators.ranking import Ranking
from hedgerow_plugins.calibrators.refusals import refuse_privacy, refuse_stronger_promise
from hedgerow_plugins.kernels.draws import row_draws

_NEIGHBOURS = 100  # what nine rows in ten should have, under the default bandwidth
_ASIDE, _MOST_ASIDE = 0.1, 1000
_FIRST_STREAM = 16
_PAIRS = 2**21  # compared at a time, which bounds the memory
_POSITIVE: list[Any] = [gt(0), lt(1e100)]


@attrs.frozen
class Neighborhood:
    """Calibrate on the rows within `bandwidth` of a random point near the test row (Hore and Barber 2023).

    Seen from that point, the test row is like any neighbour, so coverage holds at every bandwidth; a ball around the
    row itself would lose that. By default the bandwidth is chosen on a tenth of the users, who are set aside.
    """

    bandwidth: float | None = attrs.field(default=None, validator=optional(_POSITIVE))
    needs: ClassVar = ("embedding",)

    def check(self, schema: Schema, private: bool, promise: Promise) -> None:
        refuse_privacy("neighborhood", private)
        refuse_stronger_promise("neighborhood", promise)

    def calibrate(self, sample: CalibrationSample) -> Thresholds:
        rows, bandwidth = sample.reveal(), self.bandwidth
        if bandwidth is None:
            aside = rows.coins < min(_ASIDE, _MOST_ASIDE / max(len(rows.coins), 1))
            bandwidth = _choose_bandwidth(rows.context["embedding"][aside], int((~aside).sum()))
            rows = rows.take(~aside)
        order = np.argsort(rows.scores)
        return Neighbors(rows.scores[order], rows.context["embedding"][order], bandwidth)


@attrs.frozen(eq=False)
class Neighbors:
    """Increasing scores, and their (N, D) embeddings."""

    scores: Floats
    points: Floats
    bandwidth: float

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        return self._each_row(lambda near, row: near.quantile(promise), cases, 1)

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        return self._each_row(lambda near, row: near.p_values(cases, scores[row], ties[row]), cases, scores.shape[1])

    def bounded(self, promise: Promise) -> bool:
        return Ranking(self.scores).bounded(promise)

    def _each_row(self, work: Callable[[Ranking, int], Floats | float], cases: Cases, width: int) -> Floats:
        points = np.asarray(cases.context["embedding"], np.float64)
        identity = np.column_stack([row_draws(np.ascontiguousarray(cases.identity), cases.key, _FIRST_STREAM), points])
        centres = points + self.bandwidth * _in_ball(identity, cases.key, points.shape[1])
        results = np.empty((len(cases), width))
        for row, near in enumerate(self._cloud.within(centres, self.bandwidth)):
            results[row] = work(Ranking(self.scores[near.nonzero()]), row)
        return results

    @functools.cached_property
    def _cloud(self) -> "_Cloud":
        return _Cloud(self.points)


class _Cloud:
    """Points to search. |p - c| <= r is linear in (p, |p|^2, 1), so one matrix product tests many pairs."""

    def __init__(self, points: Floats) -> None:
        whole = points[np.isfinite(points).all(axis=1)]
        # Squares lose precision far from the origin.
        self._origin = np.median(whole, axis=0) if len(whole) else 0.0
        points = points - self._origin
        self._terms = np.vstack([2 * points.T, -np.square(points).sum(axis=1), np.ones(len(points))])

    def within(self, centres: Floats, radius: float) -> Iterator[Bools]:
        """For each centre, which points are in its ball. One with a missing value is in none."""
        centres, step = centres - self._origin, max(_PAIRS // max(self._terms.shape[1], 1), 8)
        factors = np.column_stack([centres, np.ones(len(centres)), radius**2 - np.square(centres).sum(axis=1)])
        for start in range(0, len(centres), step):
            yield from factors[start : start + step] @ self._terms >= 0


def _in_ball(identity: Floats, key: int, dimensions: int) -> Floats:
    """For each row, a uniform point in the unit ball: a point on a sphere of two more dimensions, less those two."""
    from scipy.special import ndtri

    seeds = row_draws(np.ascontiguousarray(identity), key, _FIRST_STREAM)[:, None]
    normal = ndtri(np.column_stack([row_draws(seeds, key, axis) for axis in range(dimensions + 2)]))
    points: Floats = normal[:, :dimensions] / np.linalg.norm(normal, axis=1, keepdims=True)
    return points


def _choose_bandwidth(points: Floats, users: int) -> float:
    """The least radius that would give most rows enough neighbours among this many users, judged on `points`."""
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) < 2 or not (extent := float(np.linalg.norm(np.ptp(points, axis=0)))):
        return 1e50
    offsets = _in_ball(np.arange(len(points), dtype=np.float64)[:, None], 0, points.shape[1])
    wanted, cloud = math.ceil(_NEIGHBOURS * len(points) / max(users, 1)), _Cloud(points)
    low, high = extent * 1e-6, extent * 1e3
    for _ in range(8):
        radius = math.sqrt(low * high)
        # Each point lies in its own ball, but is not its own neighbour.
        others = [np.count_nonzero(near) - 1 for near in cloud.within(points + radius * offsets, radius)]
        low, high = (low, radius) if np.quantile(others, 0.1) >= wanted else (radius, high)
    return high
