"""Searching for the ranges of numbers, by histograms whose bins close in on the users."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from hedgerow_core import SAMPLE_WEIGHT, Contribution, Floats, Layout, Population, Purpose, Rows
from hedgerow_plugins.finders.histogram import Histogram, Range
from hedgerow_plugins.finders.labels import UserEstimate
from hedgerow_plugins.finders.polya import LARGEST, SMALLEST, PolyaTree
from hedgerow_plugins.trees.grid import Grid

_PASSES, _MOST_PASSES = 3, 6  # Only columns that are still unresolved get more passes than the first number.
_MOST_OF_REST = 1 / 8  # No pass takes more of the budget that is left, so training keeps nearly half of it.
_CROWDED = 0.4  # A column is unresolved while a bin that can be cut holds this part of its users besides the zeros.
_FAINT = 6  # It is also unresolved while those users are fewer than this many deviations of noise.
_SPARSE_SIGNAL = 12  # A sparse column gets extra counts until they are this many.
_LEAST_PIECE = 0.003  # No bin is cut into pieces with a smaller part of the users.
_POWERS = 2.0 ** np.arange(-120, 128)  # Without privacy, these are the first edges,
_STEPS = 64  # and each later pass has this many even bins.


@attrs.frozen
class Effort:
    """What one pass over some columns may take of the budget."""

    signal: float  # The users that it seeks for each deviation of noise.
    least: float
    most: float
    sparse_each: float  # The most for the extra count of one column that is mostly zero or missing.
    sparse_all: float  # The most for all such counts.


_FEATURES = Effort(signal=40, least=0.001, most=0.032, sparse_each=0.004, sparse_all=0.01)
_TARGET = Effort(signal=150, least=0.004, most=0.02, sparse_each=0.05, sparse_all=0.05)


@attrs.frozen
class ValueCounts:
    """Users in each bin of some columns, each spread over their rows. The target follows the last feature.

    Rows of weight 0 do not train, so their values count as missing.
    """

    columns: tuple[int, ...]
    grid: Grid

    def layout(self) -> Layout:
        return Layout(bound=1.0, cells=self.grid.cells, resolution=2**22)

    def contribute(self, rows: Rows) -> Contribution:
        cells, target = [], rows.target.clip(-3e38, 3e38).astype(np.float32)
        for part, features in rows.feature_parts():
            values = np.column_stack([features, target[part]]).take(self.columns, axis=1)
            if SAMPLE_WEIGHT in rows.context:
                values[rows.context[SAMPLE_WEIGHT][part] == 0] = np.nan
            cells.append(self.grid.bins_by_row(values))
        return Contribution(1 / rows.user_sizes()[:, None], cells=np.concatenate(cells))


@attrs.define(eq=False)
class Search:
    """One column's search so far."""

    tree: PolyaTree
    users: UserEstimate
    is_target: bool
    precision: float = 0.0  # The sum of 1 / variance over the passes.
    latest: float = 0.0  # That of the last pass.
    histogram: Histogram = attrs.field(init=False)

    @property
    def edges(self) -> Floats:
        """Where the next count's bins meet."""
        return self.tree.high[self.tree.leaves[:-2]]

    @property
    def nonzero(self) -> float:
        """The users whose values are neither zero nor missing."""
        return float(self.histogram.nonzero.sum()) if self.precision else self.users.count

    @property
    def shortfall(self) -> float:
        """If most values are zero or missing, the further share of the budget at which the others would show well."""
        if self.nonzero > self.users.count / 2:
            return 0.0
        return self.users.noise**2 * ((_SPARSE_SIGNAL / max(self.nonzero, 1)) ** 2 - self.precision)

    @property
    def resolved(self) -> bool:
        """Whether a further pass would change little."""
        crowded = (self.histogram.users > _CROWDED * self.nonzero) & self.tree.divisible(self.tree.leaves[:-1])
        faint = self.nonzero < _FAINT * self.histogram.sigma
        return not (crowded.any() or faint or (self.is_target and self.histogram.doubtful_tail))

    def update(self, answers: Sequence[tuple[Floats, float]]) -> None:
        """Take in one pass's counts, each with its noise."""
        for counts, sigma in answers:
            self.tree.observe(counts, sigma)
        self.latest = sum(sigma**-2 for _, sigma in answers)
        self.precision += self.latest
        users = self.tree.masses(self.users.count, self.users.sigma)[:-1]
        sigma = max(self.precision**-0.5, 1e-6 * self.users.count)  # The tree cannot tell fewer users from none.
        self.histogram = Histogram(np.concatenate([[-LARGEST], self.edges, [LARGEST]]), users, sigma)

    def refine(self, most: int) -> None:
        """Cut each heavy or wide bin into up to `most` pieces, whose users should still show through the noise."""
        histogram, nonzero = self.histogram, self.nonzero
        low, high = histogram.bulk()
        coarse = (np.diff(histogram.edges) > (high - low) / 8) | (histogram.users > nonzero / 6)
        pieces = coarse * histogram.users / max(self.latest**-0.5, _LEAST_PIECE * nonzero)
        self.tree.split(self.tree.leaves[:-1], np.log2(pieces.clip(1, most)).astype(np.int64))
        for end in (low, high):  # The users of a wide outer bin mostly lie at its inner edge.
            self.tree.cut_at(end, high - low)


def noisy_histograms(
    population: Population, columns: Sequence[int], users: UserEstimate, share: float | None
) -> dict[int, Histogram]:
    """A histogram of each of these columns. With a `share`, that is the most for the features, and for the target."""
    schema, rounds = population.schema, population.rounds_left
    passes = _MOST_PASSES if rounds is None else min(max(rounds // 3, 1 + (rounds > 3)), _MOST_PASSES)
    target = len(schema.features)
    searches = {j: Search(PolyaTree.start(schema.columns[j].integer), users, j >= target) for j in columns}
    if passes < _PASSES:  # Finer first bins make up for the passes that the backend does not allow.
        for search in searches.values():
            search.tree.split(search.tree.leaves[:-1], np.full(len(search.edges) + 1, 3))
    groups = [([j for j in columns if j < target], _FEATURES), ([j for j in columns if j >= target], _TARGET)]
    if share is not None:
        groups = [(group, Effort(0, share / passes, share / passes, 0, 0)) for group, _ in groups]
    unresolved = dict(searches)
    for done in range(1, passes + 1 if columns else 0):
        plan = [question for group, effort in groups if group for question in _plan(group, effort, unresolved, users)]
        scale = min(_MOST_OF_REST * population.remaining / sum(part for _, part in plan), 1.0)
        counted = _count(population, [({j: searches[j].edges for j in group}, scale * part) for group, part in plan])
        for j, answers in counted.items():
            searches[j].update(answers)
        unresolved = {j: search for j, search in unresolved.items() if done < _PASSES or not search.resolved}
        if not unresolved or done == passes:
            break
        for search in unresolved.values():
            search.refine(16 if passes > _PASSES else 64)
    return {j: search.histogram for j, search in searches.items()}


def exact_ranges(population: Population, columns: Sequence[int]) -> dict[int, Range]:
    """Without privacy, ranges that hold all values: first their octaves, then the part of those that is used."""
    edges = dict.fromkeys(columns, np.concatenate([-_POWERS[::-1], [0], _POWERS]))
    ranges: dict[int, Range] = {}
    for done in range(_MOST_PASSES if population.rounds_left is None else 2):
        counted, finer = _count(population, [(edges, 0.0)]) if edges else {}, {}
        for j, [(counts, _)] in counted.items():
            if len(held := np.flatnonzero(counts[:-1])):
                ends = edges[j][np.clip([held[0] - 1, held[-1]], 0, len(edges[j]) - 1)]
                low, high = ranges[j] = np.where(np.abs(ends) <= SMALLEST, 0.0, ends).tolist()
                # A bin holds its upper edge, so the first one starts just below the range.
                steps = np.linspace(float(np.nextafter(np.float32(low), -np.inf)), high, _STEPS + 1).astype(np.float32)
                if low < high and (steps[1:] > steps[:-1]).all() and (not done or held[-1] - held[0] < _STEPS / 4):
                    finer[j] = steps.astype(np.float64)
        edges = finer
    return ranges


def _plan(
    group: Sequence[int], effort: Effort, unresolved: Mapping[int, Search], users: UserEstimate
) -> list[tuple[list[int], float]]:
    """The columns and the share of each count in a pass. Sparse columns get an extra count."""
    each = np.clip(len(group) * users.share_for(effort.signal), effort.least, effort.most) / len(group)
    asked = [j for j in group if j in unresolved]
    wishes = {j: min(wish, effort.sparse_each) for j in asked if (wish := unresolved[j].shortfall) > 2 * each}
    plan = [(asked, float(each) * len(asked)), (list(wishes), min(sum(wishes.values()), effort.sparse_all))]
    return [(columns, share) for columns, share in plan if share]


def _count(
    population: Population, plan: Sequence[tuple[Mapping[int, Floats], float]]
) -> dict[int, list[tuple[Floats, float]]]:
    """In one round trip, each column's counts between the planned edges, and their noise."""
    questions = [(ValueCounts(tuple(edges), Grid.of(list(edges.values()))), share) for edges, share in plan]
    counted: dict[int, list[tuple[Floats, float]]] = {}
    for (question, _), answer in zip(questions, population.ask_all(questions, "ranges", Purpose.RANGES), strict=True):
        for j, counts in zip(question.columns, question.grid.by_feature(answer.total.ravel()), strict=True):
            counted.setdefault(j, []).append((counts, answer.sigma))
    return counted
