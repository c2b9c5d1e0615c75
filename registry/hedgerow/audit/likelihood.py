"""The attack of someone who knows both tables and sees every noisy answer: the likelihood ratio of the two."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import attrs
import numpy as np

from hedgerow.audit.neighbours import Neighbours
from hedgerow_core import (
    Array,
    Backend,
    BackendContext,
    LabelCounts,
    LabelQuery,
    Privacy,
    Query,
    Release,
    Stage,
    Statistic,
    Store,
    Sum,
)
from hedgerow_core.privacy.noise import Curator

_CERTAIN = 1e12  # the evidence of a label that one of the tables lacks


@attrs.define
class Watcher:
    """Watches one fit. `evidence` follows from its answers alone; the rest also reads which table is the real one."""

    backend: Backend
    pair: Neighbours
    present: bool
    evidence: float = 0.0
    reach: dict[Stage, float] = attrs.Factory(dict)  # the canary's squared shift, in units of the noise
    noise: Array = attrs.Factory(lambda: np.zeros(2))  # how many draws, and their squares over their variance
    asked: list[str] = attrs.Factory(list)
    _faults: list[str] = attrs.Factory(list)
    _seen: Counter[tuple[Stage, float, float]] = attrs.Factory(Counter)
    _curator: Curator = attrs.field(init=False)
    _stores: tuple[Store, Store] = attrs.field(init=False)

    @contextmanager
    def tap(self, curator: Curator, context: BackendContext) -> Iterator[Self]:
        without, including = (self.backend.open(table, context) for table in self.pair.tables)
        with without as first, including as second:
            self._curator, self._stores = curator, (first, second)
            yield self

    @property
    def rounds(self) -> int | None:
        return self._curator.rounds

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        # Cohorts are secret, so the attack has only the sums over everybody.
        whole = [attrs.evolve(query, release=attrs.evolve(query.release, sample_rate=1.0)) for query in queries]
        exact = [store.total(whole) for store in self._stores]
        answers = self._curator.total(queries)
        for query, answer, *sums in zip(queries, answers, *exact, strict=True):
            without, including = (query.layout.encode(each.steps) for each in sums)
            self._weigh(query.release, query.layout.sensitivity, answer.steps, without, including)
        return answers

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        exact = [store.count_labels(queries) for store in self._stores]
        answers = self._curator.count_labels(queries)
        for query, answer, *label_counts in zip(queries, answers, *exact, strict=True):
            counts = [dict(zip(each.labels, each.counts, strict=True)) for each in label_counts]
            without, including = (np.array([each.get(label, 0) for label in answer.labels]) for each in counts)
            self._weigh(query.release, 1.0, np.array(answer.counts), without, including)
            self.evidence += _CERTAIN * float((without == 0).sum() - (including == 0).sum())
        return answers

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        self._faults.append(f"raw values of {type(statistic).__name__} left the rows")
        return self._curator.reveal(statistic, stage)

    def faults(self, privacy: Privacy | None) -> list[str]:
        """What was seen to be wrong, which needs no guess. `privacy` is what the model says that it cost."""
        faults, unlisted = list(self._faults), self._seen.copy()
        if len(self.reach) > 1:
            faults.append(f"one user moved sums in more than one stage: {' and '.join(self.reach)}")
        for release in privacy.releases if privacy else ():
            unlisted[_kind(release)] -= release.count
        if privacy and +unlisted:
            faults.append("a release is missing from the ledger")
        return faults

    def _weigh(self, release: Release, sensitivity: float, noisy: Array, without: Array, including: Array) -> None:
        self._seen[_kind(release)] += 1
        self.asked.append(release.name)
        shift, sigma = (including - without).astype(np.float64), max(release.noise_multiplier * sensitivity, 0.3)
        if np.linalg.norm(shift) > sensitivity:
            self._faults.append(f"one user moved {release.name!r} by more than the bound that its noise is scaled to")
        rate = release.sample_rate
        variance = sigma**2 + rate * (1 - rate) * self.pair.canary_id * sensitivity**2 / max(shift.size, 1)
        self.evidence += rate * float(np.vdot(shift, noisy - rate * (without + shift / 2))) / variance
        if moved := rate**2 * float(np.vdot(shift, shift)) / variance:
            self.reach[release.stage] = self.reach.get(release.stage, 0.0) + moved
        if rate == 1 and sigma > 10:  # rounding would blur less
            noise = (noisy - (including if self.present else without)) / sigma
            self.noise += noise.size, np.vdot(noise, noise)


def too_little_noise(draws: float, squares: float) -> bool:
    """A chi-square falls this far short with a chance below exp(-30) (Laurent and Massart 2000)."""
    return bool(squares < 0.99 * draws - 2 * np.sqrt(30 * draws))


def _kind(release: Release) -> tuple[Stage, float, float]:
    return release.stage, release.noise_multiplier, release.sample_rate
