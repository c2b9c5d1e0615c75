"""What calibration asks of the rows."""

import math
from typing import Any

import attrs
import numpy as np

from hedgerow_core import Contribution, Floats, Grouping, Ints, Layout, Rows
from hedgerow_plugins.calibrators.bounds import Weighting
from hedgerow_plugins.calibrators.groups import Everyone, split
from hedgerow_plugins.calibrators.running import code
from hedgerow_plugins.calibrators.source import Source
from hedgerow_plugins.calibrators.within import Offsets
from hedgerow_plugins.kernels.draws import row_draws

_STEPS = 2**16  # in one user's weight
_HOLD_OUT, _PICK, _KEEP = -1, -2, -3  # These draws hold a user out, pick one of their rows, and keep it by its weight.


@attrs.frozen(eq=False)
class GroupedScores:
    """Each row's score; its group, unless all are in the only one; and its weight, if users may have several rows.

    A user's weight of 1 is spread over all their rows. To cover `whole` users, their worst in each group weighs 1,
    and a further column has the share of their rows that is in the group.
    """

    source: Source
    grouping: Grouping
    users: bool = False
    whole: bool = False
    aside: float = 0.0
    offsets: Offsets | None = None

    @property
    def ungrouped(self) -> bool:
        return isinstance(self.grouping, Everyone) and not (self.aside or self.users or self.offsets)

    @property
    def weighting(self) -> Weighting:
        if not self.users:
            return "whole"
        if self.whole:
            return "worst" if self.grouping.count > 1 else "whole"
        return "spread" if isinstance(self.grouping, Everyone) and not self.source.scorer.traits.weights else "partial"

    def layout(self) -> Layout:
        return Layout(bound=1.0, width=3 + self.whole if self.users else 2 - self.ungrouped, exact_only=True)

    def contribute(self, rows: Rows) -> Contribution:
        if self.ungrouped:
            return Contribution(self.source.scores(rows)[2][:, None])
        return Contribution(np.stack(self.columns(rows)).T)

    def columns(self, rows: Rows, steps: int | None = None) -> list[Floats]:
        """With `steps`, weights are whole parts of it, rounded toward the user's higher scores, and still sum to 1."""
        cases, labels, scores = self.source.kept_scores(rows)
        if self.offsets:
            scores = self.offsets.shifted(scores[:, None], cases, labels, self.grouping)[:, 0]
        groups: Any = np.broadcast_to(self.grouping.assign(cases, labels)[:, 0], len(rows))
        if self.aside:
            groups = np.where(_user_draws(rows, cases.key, _HOLD_OUT) < self.aside, -1, groups)
        if not self.users:
            return [scores, groups]
        place, size = _places(rows, groups if self.whole else np.zeros(len(rows), np.int64), scores)
        if self.whole:
            worst = (place == size - 1).astype(np.float64)
            return [scores, groups, worst, worst * size / rows.user_sizes()]
        weights = ((place + 1) * steps // size - place * steps // size) / steps if steps else 1 / size
        return [scores, groups, weights * self.source.weights(rows)]


@attrs.frozen(eq=False)
class ScoreCounts:
    """The users of each group in the cells that its increasing `edges` cut, from the highest scores down."""

    scores: GroupedScores
    edges: Floats  # (groups, or 1 for all alike; cells - 1)

    def layout(self) -> Layout:
        groups, cells = self.scores.grouping.count, self.edges.shape[1] + 1
        # The bound is the most that a user can weigh, so nobody is ever clipped, and a step is exactly 1 / _STEPS.
        resolution = math.ceil(_STEPS * math.sqrt(groups + 1 if self._shares else 1))
        # Who is held out may follow a row's position, which any other row can change, so privacy must refuse that.
        shifting = bool(self.scores.aside)
        return Layout(
            resolution / _STEPS,
            1 + self._shares,
            groups,
            (cells,),
            resolution,
            codes=(code(cells),),
            exact_only=shifting,
        )

    def contribute(self, rows: Rows) -> Contribution:
        scores, groups, *weights = self.scores.columns(rows, _STEPS)
        cells = np.zeros((len(rows), 1), np.uint16)
        parts: list[Any] = [slice(None)] if len(self.edges) == 1 else split(groups, len(self.edges))
        for edges, members in zip(self.edges, parts, strict=True):
            cells[members, 0] = len(edges) - np.searchsorted(edges, scores[members])
        values = np.column_stack(weights[: 1 + self._shares] or [np.ones(len(rows))])
        return Contribution(values, groups.astype(np.int32), cells)

    @property
    def _shares(self) -> bool:
        """Whether the users' shares of rows in each group are counted apart from their worst rows."""
        return self.scores.users and self.scores.whole and self.scores.grouping.count > 1


@attrs.frozen(eq=False)
class OpenScores:
    """Each row's score, user's draw, target, context and outputs. The draw is NaN but in one random row of a user."""

    source: Source
    widths: dict[str, int]
    outputs: int

    def layout(self) -> Layout:
        width = 2 + self.source.scorer.targets + sum(self.widths.values()) + self.outputs
        return Layout(bound=1.0, width=width, exact_only=True)

    def contribute(self, rows: Rows) -> Contribution:
        cases, target, scores = self.source.scores(rows)
        coins = _user_draws(rows, cases.key, _HOLD_OUT)
        if rows.starts is not None:
            place, size = _places(rows, np.zeros(len(rows), np.int64), scores)
            coins[place != (_user_draws(rows, cases.key, _PICK) * size).astype(np.int64)] = np.nan
        if self.source.scorer.traits.weights:
            coins[_user_draws(rows, cases.key, _KEEP) >= self.source.weights(rows)] = np.nan
        context = (rows.context[role] for role in self.widths)
        return Contribution(np.column_stack([scores, coins, target, *context, *[cases.outputs] * bool(self.outputs)]))


def _user_draws(rows: Rows, key: int, stream: int) -> Floats:
    halves = np.ascontiguousarray(rows.user, "<u8").view("<u4").reshape(-1, 2)
    return row_draws(halves.astype(np.float64), key, stream)


def _places(rows: Rows, groups: Ints, scores: Floats) -> tuple[Ints, Ints]:
    """Each row's place by score among its user's rows in its group, and how many those are."""
    order = np.lexsort((scores, groups, rows.user))
    fresh = np.ones(len(rows), np.bool_)
    fresh[1:] = (np.diff(rows.user[order]) != 0) | (np.diff(groups[order]) != 0)
    starts = np.flatnonzero(fresh)
    sizes = np.diff(starts, append=len(rows))
    place, size = np.empty((2, len(rows)), np.int64)
    place[order], size[order] = np.arange(len(rows)) - np.repeat(starts, sizes), np.repeat(sizes, sizes)
    return place, size
