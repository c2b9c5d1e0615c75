"""A sweep's table as a figure."""

import math
import textwrap
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from hedgerow.files.documents import replacing
from hedgerow_core import HedgerowError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = (".png", ".svg", ".pdf")
_COLOURS = ("#24694b", "#e69f00", "#3b8fd4", "#cc79a7", "#444444", "#d55e00")
_MARKERS = "osD^vP"
# A label with dollar signs would be read as a formula.
_STYLE = {"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False}


def check_plot(path: Path | None) -> None:
    """Refuse a plot that cannot be made, so that no sweep need be run to find out."""
    if find_spec("matplotlib") is None:
        raise HedgerowError("a plot needs matplotlib: pip install 'hedgerow[plots]'")
    if path is not None and path.suffix.lower() not in _FORMATS:
        raise HedgerowError(f"cannot write {path}: name a .png, .svg or .pdf file")


def draw(table: pl.DataFrame, keys: Sequence[str], scores: Sequence[str], path: Path | None) -> "Figure":
    check_plot(path)
    if not scores:
        raise HedgerowError("no run finished, so there is nothing to plot")
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    across = table[keys[0]].unique(maintain_order=True).to_list() if keys else [""]
    series = table.partition_by(keys[1:]) if keys[1:] else [table]
    columns = 2 if len(scores) == 4 else min(len(scores), 3)
    rows = math.ceil(len(scores) / columns)
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((3.8 * max(columns, 1.5), 3 * rows + 0.12 * len(series)), dpi=130, layout="constrained")
        for place, score in enumerate(scores, 1):
            axes = figure.add_subplot(rows, columns, place, xlabel=keys[0] if keys else "", title=score)
            for index, line in enumerate(series):
                x = np.arange(len(across)) + 0.15 * ((index + 0.5) / len(series) - 0.5)
                y, spread = (_finite(line, column) for column in (score, f"{score}_sd"))
                colour, marker = _COLOURS[index % len(_COLOURS)], _MARKERS[index // len(_COLOURS) % len(_MARKERS)]
                axes.errorbar(x, y, spread, color=colour, marker=marker, markersize=5, capsize=2)
            axes.set_xticks(range(len(across)), [textwrap.fill(label, 18) for label in across])
            axes.tick_params("x", rotation=30 * (sum(map(len, across)) > 30))
            axes.set_xlim(-0.4, len(across) - 0.6)
            axes.grid(axis="y", color="#e3e2d9")
        if keys[1:]:
            labels = [", ".join(line.select(keys[1:]).row(0)) for line in series]
            handles, title = [drawn[0] for drawn in figure.axes[0].containers], ", ".join(keys[1:])
            figure.legend(handles, labels, title=title, loc="outside lower center", ncols=3, frameon=False)
        if path is not None:
            with replacing(path) as scratch:
                figure.savefig(scratch)
    return figure


def _finite(line: pl.DataFrame, column: str) -> list[float]:
    """NaN, which is not drawn, for what is infinite or was not measured."""
    values = line[column] if column in line.columns else [None] * len(line)
    return [math.nan if value is None or math.isinf(value) else value for value in values]
