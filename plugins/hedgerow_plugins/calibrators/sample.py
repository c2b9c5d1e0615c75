"""The calibration users' scores, behind the gate."""

import attrs
import numpy as np

from hedgerow_core import Floats, Grouping, Population, Promise, Purpose, Scored, Thresholds, score_range
from hedgerow_plugins.calibrators.edges import coarse_edges, fine_edges
from hedgerow_plugins.calibrators.groups import ByGroup, split
from hedgerow_plugins.calibrators.noisy import NoisyRanking, require_gaussian
from hedgerow_plugins.calibrators.ranking import Ranking
from hedgerow_plugins.calibrators.running import decoder, deviation
from hedgerow_plugins.calibrators.statistics import GroupedScores, OpenScores, ScoreCounts, Source

_LOCATING_SHARE = 0.2


@attrs.frozen
class Sample:
    """The bundled `CalibrationSample`: exact order statistics or, under privacy, two rounds of noisy counts."""

    population: Population
    promise: Promise
    source: Source

    def by(self, grouping: Grouping, aside: float = 0.0) -> Thresholds:
        users = self.population.schema.user is not None
        scores = GroupedScores(self.source, grouping, users, self.promise.cover == "user", aside)
        if not grouping.count:
            return ByGroup(grouping, ())
        return ByGroup(grouping, self._count(scores) if self.population.private else self._rank(scores))

    def reveal(self) -> Scored:
        widths = {role: len(columns) for role, columns in self.population.schema.context.items()}
        values = self.population.reveal(OpenScores(self.source, widths))
        values = values[~np.isnan(values[:, 2])] if self.population.schema.user is not None else values
        parts = zip(widths, np.hsplit(values[:, 3:], np.cumsum([*widths.values()], dtype=np.int64)), strict=False)
        context = {role: part if role == "embedding" or widths[role] > 1 else part[:, 0] for role, part in parts}
        return Scored(values[:, 0], values[:, 1], values[:, 2], context)

    def _rank(self, statistic: GroupedScores) -> tuple[Thresholds, ...]:
        values = self.population.reveal(statistic)
        if statistic.ungrouped:
            return (Ranking.of(values[:, 0]),)
        scores, groups, *weights = values.T
        parts = split(groups, statistic.grouping.count)
        return tuple(Ranking.of(scores[part], weights[0][part] if weights else None) for part in parts)

    def _count(self, scores: GroupedScores) -> tuple[Thresholds, ...]:
        population, (low, high) = self.population, score_range(self.source.scorer.score)
        require_gaussian(population.mechanism)
        coarse = coarse_edges(low, high, population.schema.classes is None)
        above, users, sigma = self._above(scores, coarse[None], _LOCATING_SHARE * population.remaining, "score range")
        edges = np.array([fine_edges(coarse, *g, sigma, self.promise.alpha) for g in zip(above, users, strict=True)])
        above, users, sigma = self._above(scores, edges, population.remaining, "score counts")
        return tuple(NoisyRanking(*group, sigma) for group in zip(edges, above, users.tolist(), strict=True))

    def _above(self, scores: GroupedScores, edges: Floats, share: float, name: str) -> tuple[Floats, Floats, float]:
        """For each group, the users above each edge and in all; and the noise on the latter."""
        answer, cells = (
            self.population.ask(ScoreCounts(scores, edges), share, name, Purpose.THRESHOLDS),
            edges.shape[1] + 1,
        )
        running = answer.total[:, :, 0] @ decoder(cells).T
        return running[:, -2::-1], running[:, -1], answer.sigma * deviation(cells)
