"""The calibration users' scores, behind the gate."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Self

import attrs
import numpy as np

from hedgerow_core import (
    Floats,
    Grouping,
    Population,
    Predictor,
    Promise,
    Purpose,
    Score,
    Scored,
    SetLoss,
    Statistic,
    Thresholds,
)
from hedgerow_core.privacy.mechanism import require_gaussian
from hedgerow_plugins.calibrators.bounds import Weighting
from hedgerow_plugins.calibrators.edges import coarse_edges, fine_edges
from hedgerow_plugins.calibrators.groups import ByGroup, Everyone, split
from hedgerow_plugins.calibrators.losses import LossCounts, LossSteps
from hedgerow_plugins.calibrators.noisy import TailCounts
from hedgerow_plugins.calibrators.ranking import Ranking
from hedgerow_plugins.calibrators.risk import Controlled
from hedgerow_plugins.calibrators.running import running_sums
from hedgerow_plugins.calibrators.scorer import Scorer
from hedgerow_plugins.calibrators.source import OnOutputs, Source
from hedgerow_plugins.calibrators.statistics import GroupedScores, OpenScores, ScoreCounts

_LOCATING_SHARE = 0.2
_SCORE_EDGES, _LOSS_EDGES = 511, 127  # of the first round; a loss takes memory for each row and edge


@attrs.frozen
class Sample:
    """The bundled `CalibrationSample`: exact order statistics or, under privacy, two rounds of noisy counts."""

    gate: Population
    promise: Promise
    source: Source

    @classmethod
    def of(
        cls,
        scorer: Scorer,
        users: Population,
        predictor: Predictor | None,
        promise: Promise,
        positive: int | None = None,
    ) -> Self:
        """Without a predictor, the rows' context holds their "outputs" and "identity", and any (N, K) "labels"."""
        return cls(users, promise, Source(scorer, predictor, users.schema.target, positive))

    @functools.cached_property
    def population(self) -> Population:
        return self.gate.portion(self.gate.remaining, through=functools.partial(OnOutputs, self.source))

    @property
    def score(self) -> Score:
        return self.source.scorer.score

    def by(self, grouping: Grouping, aside: float = 0.0) -> Thresholds:
        weighted, whole = bool(self.source.scorer.traits.weights), self.promise.cover == "user"
        users = weighted or self.gate.schema.user is not None
        scores = GroupedScores(self.source, grouping, users, whole, aside)
        weighting: Weighting = "whole"
        if users and whole and grouping.count > 1:
            weighting = "worst"
        elif users and not whole:
            weighting = "spread" if isinstance(grouping, Everyone) and not weighted else "partial"
        if not grouping.count:
            return ByGroup(grouping, ())
        if not self.gate.private:
            return ByGroup(grouping, self._rank(scores, weighting))
        alphas = self.promise.alphas or [self.promise.alpha] * grouping.count
        return ByGroup(grouping, self._count(lambda edges: ScoreCounts(scores, edges), _SCORE_EDGES, alphas, weighting))

    def risk(self, loss: SetLoss) -> Thresholds:
        steps = LossSteps(self.source, loss, self.gate.schema.classes or ())
        if self.gate.private:
            counts = self._count(lambda edges: LossCounts(steps, edges[0]), _LOSS_EDGES, [self.promise.alpha], "spread")
            return Controlled(Everyone(), counts, loss)
        scores, weights = np.hsplit(self.gate.reveal(steps), 2)
        return Controlled(Everyone(), (Ranking.of(scores.ravel(), weights.ravel()),), loss)

    def reveal(self, outputs: bool = True) -> Scored:
        schema = self.gate.schema
        widths = {role: len(columns) for role, columns in schema.context.items()}
        scorer, predictor = self.source.scorer, self.source.predictor
        columns = len(scorer.heads) if schema.classes is None else max(len(schema.classes), 2)
        if predictor and scorer.targets > 1:
            columns = predictor.predict(np.zeros((1, len(schema.features)), np.float32)).shape[1]
        values = self.gate.reveal(OpenScores(self.source, widths, columns if outputs else 0))
        values = values[~np.isnan(values[:, 1])] if schema.user is not None or scorer.traits.weights else values
        labels, *parts, read = np.hsplit(values[:, 2:], np.cumsum([scorer.targets, *widths.values()]))
        context = {
            role: part if role == "embedding" or widths[role] > 1 else part[:, 0]
            for role, part in zip(widths, parts, strict=True)
        }
        return Scored(values[:, 0], labels if scorer.targets > 1 else labels[:, 0], values[:, 1], context, read)

    def _rank(self, statistic: GroupedScores, weighting: Weighting) -> tuple[Thresholds, ...]:
        values = self.gate.reveal(statistic)
        if statistic.ungrouped:
            return (Ranking.of(values[:, 0]),)
        scores, groups, *weights = values.T
        parts = split(groups, statistic.grouping.count)
        rankings = [Ranking.of(scores[part], weights[0][part] if weights else None, weighting) for part in parts]
        if weighting == "worst":
            return tuple(
                attrs.evolve(each, users=float(weights[1][part].sum()))
                for each, part in zip(rankings, parts, strict=True)
            )
        return tuple(rankings)

    def _count(
        self, counts: Callable[[Floats], Statistic], first: int, alphas: Sequence[float], weighting: Weighting
    ) -> tuple[Thresholds, ...]:
        """Count on `first` public edges, then on each group's own around its threshold."""
        gate, (low, high) = self.gate, self.source.scorer.traits.range
        require_gaussian(gate.mechanism)
        coarse = coarse_edges(low, high, first, gate.schema.target)
        rough = gate.ask(counts(coarse[None]), _LOCATING_SHARE * gate.remaining, "score range", Purpose.THRESHOLDS)
        sigma = rough.sigma * math.sqrt(_LOCATING_SHARE / (1 - _LOCATING_SHARE))
        edges = fine_edges(coarse, math.isfinite(high - low), rough, sigma, alphas)
        answer = gate.ask(counts(edges), gate.remaining, "score counts", Purpose.THRESHOLDS)
        lanes = answer.total.reshape(len(alphas), edges.shape[1] + 1, -1)
        above, _, sigma = running_sums(lanes[..., 0], answer.sigma)
        users = running_sums(lanes[..., -1], answer.sigma)[1].tolist()
        return tuple(TailCounts(*group, sigma, weighting) for group in zip(edges, above, users, strict=True))
