"""Where noise is added."""

from collections.abc import Sequence

import attrs

from hedgerow_core.arrays import Array, Ints
from hedgerow_core.privacy.history import Stage
from hedgerow_core.privacy.mechanism import Mechanism
from hedgerow_core.privacy.store import LabelCounts, LabelQuery, Query, Secret, Store, Sum
from hedgerow_core.statistic import Statistic


@attrs.frozen
class Curator:
    """A store whose private sums are all noisy: it adds the noise to each that has none yet."""

    store: Store
    mechanism: Mechanism
    noise_key: Secret

    @property
    def rounds(self) -> int | None:
        return self.store.rounds

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        sums = self.store.total(queries)
        return [sum_ if sum_.draws else self._release(q, sum_.steps) for q, sum_ in zip(queries, sums, strict=True)]

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        return [
            self._drop_rare(query, counted)
            for query, counted in zip(queries, self.store.count_labels(queries), strict=True)
        ]

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        return self.store.reveal(statistic, stage)

    def _release(self, query: Query, steps: Ints) -> Sum:
        layout = query.layout
        steps = layout.encode(steps)
        if not query.private:
            return Sum(steps)
        key = self.noise_key.derive("noise", query.release.stage, query.index)
        scale = query.release.noise_multiplier * layout.sensitivity
        return Sum(steps + self.mechanism.noise(steps.shape, scale, key), draws=1)

    def _drop_rare(self, query: LabelQuery, counted: LabelCounts) -> LabelCounts:
        """Keep the labels whose noisy count one user alone would reach only with the release's `delta`."""
        if counted.noisy or not (scale := query.release.noise_multiplier):
            return counted
        key = self.noise_key.derive("noise", query.release.stage, query.index)
        noise = self.mechanism.noise((len(counted.labels),), scale, key).tolist()
        least = 2 + scale * self.mechanism.tail(query.release.delta)
        # Sorted, so that the order says nothing of the rows.
        exact = sorted(zip(counted.labels, counted.counts, strict=True), key=repr)
        kept = {label: n + extra for (label, n), extra in zip(exact, noise, strict=True) if n and n + extra >= least}
        return LabelCounts(tuple(kept.values()), tuple(kept), noisy=True)
