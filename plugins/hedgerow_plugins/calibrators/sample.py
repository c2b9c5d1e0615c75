"""The calibration users' scores, behind the gate."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Self, TypeAlias

import attrs
import numpy as np

from hedgerow_core import (
    Answer,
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
from hedgerow_plugins.calibrators.edges import coarse_edges, estimate_tails, fine_edges
from hedgerow_plugins.calibrators.groups import ByGroup, Everyone, OfClass, split
from hedgerow_plugins.calibrators.losses import LossCounts, LossSteps
from hedgerow_plugins.calibrators.noisy import TailCounts
from hedgerow_plugins.calibrators.ranking import Ranking
from hedgerow_plugins.calibrators.risk import Controlled
from hedgerow_plugins.calibrators.running import running_sums
from hedgerow_plugins.calibrators.scorer import Scorer
from hedgerow_plugins.calibrators.source import OnOutputs, Source
from hedgerow_plugins.calibrators.statistics import GroupedScores, OpenScores, ScoreCounts
from hedgerow_plugins.calibrators.subgroups import Partition
from hedgerow_plugins.calibrators.within import Offsets, Within, asked_of

_Parts: TypeAlias = list[tuple[Thresholds, ...]]

_LOCATING_SHARE, _LEAST_LOCATING_SHARE = 0.2, 0.05
_CLASS_RARITY = 8  # A rare class's threshold bears on every row's set, so classes weigh as so many groups at least.
_LARGE = 1.5  # A large group has so many times an even share of the users.
SCORE_EDGES, _LOSS_EDGES = 511, 127  # of the first round; a loss takes memory for each row and edge


@attrs.frozen
class Sample:
    """The bundled `CalibrationSample`: exact order statistics or, under privacy, two rounds of noisy counts."""

    gate: Population
    promise: Promise
    source: Source
    offsets: Offsets | None = None  # With these, `by` also covers the groups of their partitions.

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
        if not grouping.count:
            return ByGroup(grouping, ())
        scores = [self.grouped(grouping, aside), *map(self.grouped, self.offsets.partitions if self.offsets else ())]
        # Coverage on average within each group of a partition is coverage overall.
        implied = len(scores) > 1 and isinstance(grouping, Everyone) and not self.promise.options
        if self.gate.private:
            own, *others = map(self._question, scores)
            parts = self._count(own, SCORE_EDGES, others, implied)
        else:
            parts = [self._rank(each) for each in scores[implied:]]
        fitted = tuple(ByGroup(each.grouping, part) for each, part in zip(scores[implied:], parts, strict=True))
        return Within(self.offsets, fitted) if self.offsets else fitted[0]

    def grouped(self, grouping: Grouping, aside: float = 0.0) -> GroupedScores:
        """The scores of each group, weighted as the promise asks."""
        weighted = self.gate.schema.user is not None or bool(self.source.scorer.traits.weights)
        return GroupedScores(self.source, grouping, weighted, self.promise.cover == "user", aside, self.offsets)

    def risk(self, loss: SetLoss) -> Thresholds:
        steps = LossSteps(self.source, loss, self.gate.schema.classes or ())
        if self.gate.private:
            question = _Question(lambda edges: LossCounts(steps, edges[0]), [self.promise.alpha], "spread")
            return Controlled(Everyone(), self._count(question, _LOSS_EDGES)[0], loss)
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

    def _rank(self, statistic: GroupedScores) -> tuple[Thresholds, ...]:
        values, weighting = self.gate.reveal(statistic), statistic.weighting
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

    def _question(self, scores: GroupedScores) -> "_Question":
        promise = asked_of(scores.grouping, self.promise)
        alphas = promise.alphas or [promise.alpha] * scores.grouping.count
        groups = max(len(alphas) - isinstance(scores.grouping, Partition), 1)  # Missing values are seldom a group.
        if isinstance(scores.grouping, OfClass):
            groups = max(groups, _CLASS_RARITY)
        return _Question(functools.partial(ScoreCounts, scores), alphas, scores.weighting, groups)

    def _count(self, own: "_Question", first: int, others: Sequence["_Question"] = (), implied: bool = False) -> _Parts:
        """Count the calibrator's `own` groups on `first` public edges, then each group on edges around its threshold.

        The groups of `others` have about the same shifted scores as all users together, so their edges follow those.
        If they leave the `own` groups `implied`, those are not counted again.
        """
        gate, (low, high) = self.gate, self.source.scorer.traits.range
        require_gaussian(gate.mechanism)
        questions = [own, *others][implied:]
        # Noise costs a partition in proportion to its groups, and these shares make the sum of those costs least.
        shares = np.array([each.groups for each in questions]) ** (2 / 3)
        shares /= shares.sum()
        locating = max(_LOCATING_SHARE * shares[0] * (not implied), _LEAST_LOCATING_SHARE)
        coarse = coarse_edges(low, high, first, gate.schema.target)
        rough = gate.ask(own.counts(coarse[None]), locating * gate.remaining, "score range", Purpose.THRESHOLDS)
        tails, edges = estimate_tails(coarse, math.isfinite(high - low), rough), []
        for question, sigma in zip(questions, rough.sigma * np.sqrt(locating / (1 - locating) / shares), strict=True):
            if question is own:
                edges.append(fine_edges(coarse, tails, sigma, own.alphas))
            else:
                # Edges that suit a large group hardly harm a small one.
                pooled = tails.sum(axis=0, keepdims=True)
                edges.append(fine_edges(coarse, pooled, sigma * max(question.groups / _LARGE, 1), question.alphas[:1]))
        statistics = [question.counts(each) for question, each in zip(questions, edges, strict=True)]
        paid = list(zip(statistics, (shares * gate.remaining).tolist(), strict=True))
        return list(map(_Question.tails, questions, edges, gate.ask_all(paid, "score counts", Purpose.THRESHOLDS)))


@attrs.frozen
class _Question:
    """One grouping's statistic for given edges, each group's alpha, and about how many have users."""

    counts: Callable[[Floats], Statistic]
    alphas: Sequence[float]
    weighting: Weighting
    groups: int = 1

    def tails(self, edges: Floats, answer: Answer) -> tuple[Thresholds, ...]:
        lanes = answer.total.reshape(len(self.alphas), edges.shape[1] + 1, -1)
        above, _, sigma = running_sums(lanes[..., 0], answer.sigma)
        users = running_sums(lanes[..., -1], answer.sigma)[1].tolist()
        return tuple(
            TailCounts(*group, sigma, self.weighting)
            for group in zip(np.broadcast_to(edges, above.shape), above, users, strict=True)
        )
