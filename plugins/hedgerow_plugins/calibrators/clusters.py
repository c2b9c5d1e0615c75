"""Calibrators that find their groups, and never on the rows that set the thresholds."""

import warnings
from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import ge, gt, le, lt, optional

from hedgerow_core import CalibrationSample, Floats, HedgerowError, Ints, Promise, Schema, Thresholds
from hedgerow_plugins.calibrators.groups import EVERY_OPTION, Nearest, OfClass, split
from hedgerow_plugins.calibrators.refusals import check_reference, refuse_privacy

_MOST_POINTS = 20_000  # k-means learns little from more
_USERS_PER_CLUSTER = 150


@attrs.frozen(eq=False)
class Cluster:
    """One threshold per k-means cluster of the `embedding`, so each cluster is covered at the stated level.

    Centres are fitted on public `reference` embeddings or, without privacy, on the share of users set `aside`.
    """

    clusters: int = attrs.field(default=4, validator=[ge(1), le(1000)])
    reference: Floats | None = None
    aside: float = attrs.field(default=0.2, validator=[gt(0), lt(1)])
    needs: ClassVar = ("embedding",)
    supports: ClassVar = EVERY_OPTION

    def check(self, schema: Schema, private: bool, promise: Promise) -> None:
        check_reference(self.reference, schema)
        if private and self.reference is None and "embedding" in schema.context:
            raise HedgerowError("under privacy, the calibrator 'cluster' needs public `reference` embeddings")

    def calibrate(self, sample: CalibrationSample) -> Thresholds:
        if self.reference is not None:
            return sample.by(Nearest(_k_means(self.reference.reshape(len(self.reference), -1), self.clusters)[0]))
        rows = sample.reveal(outputs=False)
        points = rows.context["embedding"][rows.coins < self.aside]
        points = points[np.isfinite(points).all(axis=1)]
        return sample.by(Nearest(_k_means(points, self.clusters)[0]), self.aside)


@attrs.frozen
class ClassCluster:
    """One threshold per cluster of classes whose scores look alike, for many rare classes (Ding et al. 2023).

    Each cluster is covered at the stated level. Classes too rare to place form one more cluster.
    """

    clusters: int | None = attrs.field(default=None, validator=optional([ge(1), le(1000)]))
    aside: float = attrs.field(default=0.3, validator=[gt(0), lt(1)])
    supports: ClassVar = EVERY_OPTION

    def check(self, schema: Schema, private: bool, promise: Promise) -> None:
        refuse_privacy("class_cluster", private)
        if schema.target.kind != "category":
            raise HedgerowError("the calibrator 'class_cluster' needs classes")

    def calibrate(self, sample: CalibrationSample) -> Thresholds:
        rows, classes = sample.reveal(outputs=False), len(sample.population.schema.classes or ())
        rows = rows.take((rows.coins < self.aside) & np.isfinite(rows.scores))
        members = split(rows.labels, classes)
        placed = np.array([len(each) + 1 >= 1 / sample.promise.alpha and len(each) > 0 for each in members])
        groups = np.zeros(classes, np.int64)
        if placed.any():
            levels = [0.5, 0.6, 0.7, 0.8, 0.9, 1 - sample.promise.alpha]
            looks = np.array([np.quantile(rows.scores[members[k]], levels) for k in np.flatnonzero(placed)])
            kept = placed[rows.labels.astype(np.int64)].sum() * (1 - self.aside) / self.aside
            groups[placed] = 1 + _k_means(looks, self.clusters or int(np.clip(kept / _USERS_PER_CLUSTER, 1, 20)))[1]
        return sample.by(OfClass(np.unique(groups, return_inverse=True)[1]), self.aside)


def _k_means(points: Floats, clusters: int) -> tuple[Floats, Ints]:
    """Centres, and each point's. The seed is fixed, so the same points always give the same centres."""
    from scipy.cluster.vq import kmeans2, vq

    if not len(points):
        return points, np.zeros(0, np.int64)
    rng = np.random.default_rng(0)
    some = points[np.lexsort(points.T)]  # the order in which rows arrive must not matter
    some = some[:: -(-len(some) // _MOST_POINTS)]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of empty clusters, which are dropped
        centres, members = kmeans2(some, min(clusters, len(np.unique(some, axis=0))), 20, minit="++", seed=rng)
    centres = centres[np.unique(members)]
    return centres, vq(points, centres)[0]
