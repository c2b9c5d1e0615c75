"""What a sweep returns."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import polars as pl

from hedgerow.files.documents import PathLike
from hedgerow.spec import PrivacySpec
from hedgerow.sweep.plot import draw
from hedgerow_core import Privacy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@attrs.frozen
class Run:
    """One setting's fit. If it failed, it has an `error`, and neither `privacy` nor `scores`.

    Unless it `trained`, it calibrated an earlier run's trees, and `privacy` is what that added.
    """

    setting: dict[str, str]
    repeat: int
    budget: PrivacySpec = attrs.field(repr=False)
    privacy: Privacy | None = attrs.field(default=None, repr=False)
    scores: dict[str, float] = attrs.Factory(dict)
    error: str | None = None
    trained: bool = True


@attrs.frozen(repr=False)
class Results:
    """The runs, and what their models `spent` in all. The scores are exact, so no budget covers them."""

    runs: list[Run]
    spent: Privacy

    def table(self) -> pl.DataFrame:
        """A row for each setting: its finished `runs`, and each score's mean and, with repeats, its deviation `_sd`."""
        keys, repeated = list(self.runs[0].setting), any(run.repeat for run in self.runs)
        records = [run.setting | {"runs": run.error is None} | run.scores for run in self.runs]
        columns = [pl.col("runs").sum()]
        for score in self._scores():
            columns += [pl.col(score).mean(), pl.col(score).std().alias(f"{score}_sd")][: 1 + repeated]
        frame = pl.DataFrame(records, infer_schema_length=None)
        return frame.group_by(keys, maintain_order=True).agg(columns) if keys else frame.select(columns)

    def text(self) -> str:
        """The whole table, in aligned columns."""
        table = self.table()
        rows = [list(map(_cell, row)) for row in (table.columns, *table.rows())]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """A panel for each score, with the first key across and a line for each setting of the others."""
        return draw(self.table(), list(self.runs[0].setting), self._scores(), None if path is None else Path(path))

    def statement(self) -> str:
        """The total budget, in words."""
        runs, spent = f"{len(self.runs):,} run{'s' * (len(self.runs) > 1)}", self.spent
        cost = f"In all, {runs} spent epsilon {spent.epsilon:.4g} at delta {spent.delta:.3g}."
        if math.isinf(spent.epsilon):
            cost = f"In all, {runs} spent an unbounded budget, since at least one had epsilon = inf."
        elif not spent.private:
            cost += " The noise came from noise_seed, so that protects nobody."
        if shared := sum(not run.trained for run in self.runs):
            cost += f" {shared:,} of them reused trees, which saves no budget: calibration's users pay every time."
        return f"{cost} The scores are exact, so no budget covers them, or a choice that is made by them."

    def __repr__(self) -> str:
        return f"{self.text()}\n{self.statement()}"

    def _scores(self) -> list[str]:
        return list(dict.fromkeys(score for run in self.runs for score in run.scores))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if 0.001 <= abs(value) < 1e6 else f"{value:.4g}"
    return "" if value is None else str(value)
