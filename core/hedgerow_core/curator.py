"""Where noise is added."""

from collections.abc import Sequence

import attrs

from hedgerow_core.arrays import Array, Ints
from hedgerow_core.ledger import Mechanism, Stage
from hedgerow_core.statistic import Statistic
from hedgerow_core.store import Poll, Query, Secret, Store, Sum, Tally


@attrs.frozen
class Curator:
    """A store whose private sums are all noisy: it adds the noise to each that has none yet."""

    store: Store
    mechanism: Mechanism
    chance: Secret

    @property
    def rounds(self) -> int | None:
        return self.store.rounds

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        sums = self.store.total(queries)
        return [sum_ if sum_.draws else self._release(q, sum_.steps) for q, sum_ in zip(queries, sums, strict=True)]

    def tally(self, polls: Sequence[Poll]) -> list[Tally]:
        return [self._sift(poll, tally) for poll, tally in zip(polls, self.store.tally(polls), strict=True)]

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        return self.store.reveal(statistic, stage)

    def _release(self, query: Query, steps: Ints) -> Sum:
        layout = query.layout
        steps = layout.encode(steps)
        if not query.private:
            return Sum(steps)
        key = self.chance.derive("noise", query.release.stage, query.index)
        scale = query.release.noise_multiplier * layout.sensitivity
        return Sum(steps + self.mechanism.noise(steps.shape, scale, key), draws=1)

    def _sift(self, poll: Poll, tally: Tally) -> Tally:
        """Keep the labels whose noisy count one user alone would reach only with the release's `delta`."""
        if tally.noisy or not (scale := poll.release.noise_multiplier):
            return tally
        key = self.chance.derive("noise", poll.release.stage, poll.index)
        noise = self.mechanism.noise((len(tally.labels),), scale, key).tolist()
        least = 2 + scale * self.mechanism.tail(poll.release.delta)
        # Sorted, so that the order says nothing of the rows.
        exact = sorted(zip(tally.labels, tally.counts, strict=True), key=repr)
        kept = {label: n + extra for (label, n), extra in zip(exact, noise, strict=True) if n and n + extra >= least}
        return Tally(tuple(kept.values()), tuple(kept), noisy=True)
