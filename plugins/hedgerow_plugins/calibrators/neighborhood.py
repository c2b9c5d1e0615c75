"""Calibration on nearby rows."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import attrs
import numpy as np
from attrs.validators import gt, lt, optional

from hedgerow_core import CalibrationSample, Cases, Floats, Guarantee, HedgerowError, Promise, Schema, Thresholds
from hedgerow_plugins.calibrators.ranking import Ranking
from hedgerow_plugins.calibrators.refusals import refuse_privacy
from hedgerow_plugins.kernels.draws import row_draws
from hedgerow_plugins.kernels.neighbours import within
from hedgerow_plugins.kernels.threads import each, slices

_NEIGHBOURS = 100  # what nine rows in ten should have, under the default bandwidth
_ASIDE, _MOST_ASIDE = 0.1, 1000
_FIRST_STREAM = 16
_ROWS = 32  # test rows at a time, which bounds the memory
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

    def calibrate(self, sample: CalibrationSample) -> Thresholds:
        rows, bandwidth = sample.reveal(outputs=False), self.bandwidth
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

    def counts(self) -> list[tuple[float, float]]:
        return Ranking(self.scores).counts()

    def guarantee(self, promise: Promise) -> Guarantee:
        return Guarantee(promise.alpha)

    def _each_row(self, work: Callable[[Ranking, int], Floats | float], cases: Cases, width: int) -> Floats:
        points = np.asarray(cases.context["embedding"], np.float64)
        if self.points.shape != (len(self.scores), points.shape[1]):
            raise HedgerowError("the calibration is damaged: its embeddings do not fit its scores or its columns")
        identity = np.column_stack([row_draws(np.ascontiguousarray(cases.identity), cases.key, _FIRST_STREAM), points])
        centres = points + self.bandwidth * _in_ball(identity, cases.key, points.shape[1])
        results = np.empty((len(cases), width))

        def fill(part: slice) -> None:
            for start in range(part.start, part.stop, _ROWS):
                block = np.ascontiguousarray(centres[start : min(start + _ROWS, part.stop)])
                for row, near in enumerate(within(self._across, block, self.bandwidth), start):
                    results[row] = work(Ranking(self.scores[near.nonzero()]), row)

        # Threads help only when the kernel, which frees the interpreter, is most of the work.
        each(fill, slices(len(cases), _ROWS if self.points.size > 50_000 else len(cases)))
        return results

    @functools.cached_property
    def _across(self) -> Floats:
        return np.ascontiguousarray(self.points.T)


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
    wanted, across = math.ceil(_NEIGHBOURS * len(points) / max(users, 1)), np.ascontiguousarray(points.T)
    low, high = extent * 1e-6, extent * 1e3
    for _ in range(8):
        radius = math.sqrt(low * high)
        # Each point lies in its own ball, but is not its own neighbour.
        others = within(across, np.ascontiguousarray(points + radius * offsets), radius).sum(axis=1) - 1
        low, high = (low, radius) if np.quantile(others, 0.1) >= wanted else (radius, high)
    return high
