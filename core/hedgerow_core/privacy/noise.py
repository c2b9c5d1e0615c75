"""Where noise is added."""

import math
from collections.abc import Sequence

import attrs

from hedgerow_core import traits
from hedgerow_core.arrays import Array, Ints
from hedgerow_core.privacy.history import Stage
from hedgerow_core.privacy.mechanism import Mechanism
from hedgerow_core.privacy.store import LabelCounts, LabelQuery, Query, Secret, Store, Sum
from hedgerow_core.statistic import Statistic

_TOTAL_WEIGHT = 0.1


@attrs.frozen
class Curator:
    """A store whose private sums are all noisy: it adds the noise to each that has none yet.

    Under secure aggregation it adds 1 / `parts` of a sum's noise variance. Counts of labels always get all of theirs.
    """

    store: Store
    mechanism: Mechanism
    noise_key: Secret
    parts: int = 1

    @property
    def rounds(self) -> int | None:
        return self.store.rounds

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        sums = self.store.total(queries)
        return [sum_ if sum_.draws else self.add_noise(q, sum_.steps) for q, sum_ in zip(queries, sums, strict=True)]

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        return [
            self._drop_rare(query, counted)
            for query, counted in zip(queries, self.store.count_labels(queries), strict=True)
        ]

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        return self.store.reveal(statistic, stage)

    def add_noise(self, query: Query, steps: Ints) -> Sum:
        """The release of an exact sum."""
        layout = query.layout
        steps = layout.encode(steps)
        if not query.private:
            return Sum(steps)
        key = self.noise_key.derive("noise", query.release.stage, query.index)
        scale = query.release.noise_multiplier * layout.sensitivity
        noise_part = traits.Mechanism.of(self.mechanism).noise_part if self.parts > 1 else None
        part = noise_part(scale, self.parts) if noise_part else 1.0
        return Sum(steps + self.mechanism.noise(steps.shape, scale * math.sqrt(part), key), draws=part)

    def _drop_rare(self, query: LabelQuery, counted: LabelCounts) -> LabelCounts:
        """Keep the labels whose noisy count is so high that none is likely to be held by just one user.

        The threshold rises with the number of users, which is released with the counts at a tenth of their weight.
        """
        if counted.noisy or not query.release.noise_multiplier:
            return counted
        scale, tail = query.release.noise_multiplier * math.hypot(1, _TOTAL_WEIGHT), self.mechanism.tail
        counts_key, total_key = (self.noise_key.derive(of, query.release.stage, query.index) for of in ("noise", "all"))
        total = sum(counted.counts) + self.mechanism.noise((1,), scale / _TOTAL_WEIGHT, total_key).item()
        users = max(total + 1 + scale / _TOTAL_WEIGHT * tail(query.risk / 2), 1)
        least = 2 + scale * tail(min(query.release.delta, query.risk / 2 / users))
        # Sorted, so that the order says nothing of the rows.
        exact = sorted(zip(counted.labels, counted.counts, strict=True), key=lambda pair: repr(pair[0]))
        noise = self.mechanism.noise((len(exact),), scale, counts_key).tolist()
        kept = {label: n + extra for (label, n), extra in zip(exact, noise, strict=True) if n and n + extra >= least}
        return LabelCounts(tuple(kept.values()), tuple(kept), noisy=True)
