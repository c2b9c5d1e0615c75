"""Choosing among class scores, in two questions: where each one's threshold lies, and how large its sets are there."""

import attrs
import numpy as np

from hedgerow_core import CalibrationSample, Contribution, Floats, Layout, Purpose, Rows, Score
from hedgerow_plugins.calibrators.edges import coarse_edges
from hedgerow_plugins.calibrators.running import code, running_sums

# Scores that count ranks pass 1 in small steps.
_EDGES = np.union1d(coarse_edges(0.0, 1.0, 128), 1 + np.geomspace(1e-3, 1e3, 127))


def smallest_sets(sample: CalibrationSample, candidates: tuple[Score, ...]) -> Score:
    """The candidate with the smallest sets at the promised level. Another must beat the first by over the noise."""
    population = sample.population
    counts = [(TrueScoreCounts(score), 0.7 / len(candidates)) for score in candidates]
    answers = population.ask_all(counts, "scores of candidates", Purpose.THRESHOLDS)
    above, users, _ = running_sums(np.array([answer.total.ravel() for answer in answers]), answers[0].sigma)
    # Counting the edges that leave too many above them lets the noise of neighbouring edges cancel.
    places = (above > sample.promise.alpha * users.mean()).sum(axis=1)
    sizes = SetSizes(candidates, _EDGES[np.minimum(places, len(_EDGES) - 1)], len(population.schema.classes or ()))
    answer = population.ask(sizes, population.remaining, "set sizes of candidates", Purpose.THRESHOLDS)
    return candidates[int(np.argmin(answer.total.ravel() - answer.sigma * (np.arange(len(candidates)) == 0)))]


@attrs.frozen(eq=False)
class TrueScoreCounts:
    """The users by the score of their true class, from the highest down."""

    score: Score

    def layout(self) -> Layout:
        cells = len(_EDGES) + 1
        return Layout(1.0, cells=(cells,), codes=(code(cells),))

    def contribute(self, rows: Rows) -> Contribution:
        scores = self.score.nonconformity(rows.context["outputs"], rows.context["draws"])
        true = np.where(rows.target[:, None] == range(scores.shape[1]), scores, np.inf).min(axis=1, keepdims=True)
        cells = len(_EDGES) - np.searchsorted(_EDGES, true)
        return Contribution(1 / rows.user_sizes()[:, None], cells=cells.astype(np.uint16))


@attrs.frozen(eq=False)
class SetSizes:
    """How far each candidate's sets, at its threshold, are above the mean size of all candidates' sets."""

    candidates: tuple[Score, ...]
    thresholds: Floats
    classes: int

    def layout(self) -> Layout:
        return Layout(bound=max(self.classes / 4, 1.0), width=len(self.candidates))

    def contribute(self, rows: Rows) -> Contribution:
        scores = (score.nonconformity(rows.context["outputs"], rows.context["draws"]) for score in self.candidates)
        sizes = np.column_stack(
            [(each <= limit).sum(axis=1) for each, limit in zip(scores, self.thresholds, strict=True)]
        )
        return Contribution((sizes - sizes.mean(axis=1, keepdims=True)) / rows.user_sizes()[:, None])
