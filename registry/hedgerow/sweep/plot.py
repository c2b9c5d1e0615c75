"""A sweep's table as a figure."""

import contextlib
import json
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
_MARKERS, _DASHES = "osD^vPX", ("-", "--", ":", "-.")
_LETTERS_PER_INCH = 12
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

    across = [_readable(label) for label in table[keys[0]].unique(maintain_order=True)] if keys else [""]
    series = table.partition_by(keys[1:]) if keys[1:] else [table]
    columns = 2 if len(scores) == 4 else min(len(scores), 3)
    rows, width = math.ceil(len(scores) / columns), 3.8 * max(columns, 1.5)
    labels = [_legend_label(line, keys[1:], int(_LETTERS_PER_INCH * width) - 10) for line in series]
    longest = max(len(text) for label in labels for text in label.split("\n"))
    legend_columns = int(np.clip(_LETTERS_PER_INCH * width // (longest + 8), 1, 4))
    legend_lines = sum(label.count("\n") + 1 for label in labels) / legend_columns + 2 if keys[1:] else 0
    # Colours follow the second key, and the markers and dashes all further ones.
    colours = table[keys[1]].n_unique() if keys[1:] else 1
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((width, 3 * rows + 0.22 * legend_lines), dpi=130, layout="constrained")
        for panel, score in enumerate(scores, 1):
            axes = figure.add_subplot(rows, columns, panel, xlabel=keys[0] if keys else "", title=score)
            for index, line in enumerate(series):
                x = np.arange(len(across)) + 0.15 * ((index + 0.5) / len(series) - 0.5)
                y, spread = (_finite(line, column) for column in (score, f"{score}_sd"))
                shape, colour = divmod(index // (len(series) // colours), len(_COLOURS))
                shape = shape * (len(series) // colours) + index % (len(series) // colours)
                style = {"marker": _MARKERS[shape % len(_MARKERS)], "linestyle": _DASHES[shape % len(_DASHES)]}
                axes.errorbar(x, y, spread, color=_COLOURS[colour], markersize=5, capsize=2, **style)  # type: ignore[arg-type]
            axes.set_xticks(range(len(across)), [textwrap.fill(label, 18) for label in across])
            axes.tick_params("x", rotation=30 * (sum(map(len, across)) > 30))
            axes.set_xlim(-0.4, len(across) - 0.6)
            axes.grid(axis="y", color="#e3e2d9")
        if keys[1:]:
            handles, title = [drawn[0] for drawn in figure.axes[0].containers], keys[1] if len(keys) == 2 else None
            place = {"loc": "outside lower center", "ncols": legend_columns}
            figure.legend(handles, labels, title=title, frameon=False, handlelength=3, **place)  # type: ignore[call-overload]
        if path is not None:
            with replacing(path) as scratch:
                figure.savefig(scratch)
    return figure


def _legend_label(line: pl.DataFrame, keys: Sequence[str], width: int) -> str:
    """A line's setting. Several keys are told apart by their last names, if those differ."""
    names = [key.rpartition(".")[2] for key in keys]
    names = names if len(set(names)) == len(names) else list(keys)
    values = [f"{name}: " * (len(keys) > 1) + _readable(line[key][0]) for name, key in zip(names, keys, strict=True)]
    return textwrap.fill(", ".join(values), width)


def _readable(label: str) -> str:
    """A plugin with options as `decay (base 1)`, in place of its JSON."""

    def words(value: object) -> str:
        if not isinstance(value, dict):
            return str(value)
        options = ", ".join(f"{key} {words(each)}" for key, each in value.items() if key != "use")
        return f"{value['use']} ({options})".removesuffix(" ()") if "use" in value else options

    with contextlib.suppress(ValueError):
        return words(json.loads(label)) if label.startswith("{") else label
    return label


def _finite(line: pl.DataFrame, column: str) -> list[float]:
    """NaN, which is not drawn, for what is infinite or was not measured."""
    values = line[column] if column in line.columns else [None] * len(line)
    return [math.nan if value is None or math.isinf(value) else value for value in values]
