"""How often the sets or intervals hold the truth, for whom, and how large they are."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import htpy as h
import numpy as np

from hedgerow.evaluation.coverage import UserCoverage
from hedgerow.evaluation.estimates import Estimate
from hedgerow.model import Model
from hedgerow.report.axes import Axis, number, percent, round_percent
from hedgerow.report.charts import Row, bars, dots
from hedgerow.report.evidence import Evidence
from hedgerow.report.markup import figure, named
from hedgerow_core import Floats
from hedgerow_core.calibration import MISCOVERAGE

Part: TypeAlias = tuple[h.Node, Estimate, float]  # A label, its coverage, and how many rows or users it has.

_MOST_PARTS = 30
_MOST_BARS = 8
_SIZES = (0, 1, 2, 3, 4, 5, 6, 11, 21, 51, 101)  # Each bar of set sizes starts at one of these.


def coverage(evidence: Evidence) -> Iterator[h.Element]:
    model, outcomes, figures = evidence.model, evidence.outcomes, evidence.figures
    if (calibration := model.calibration) is None or outcomes.coverage is None or "coverage" not in figures:
        return
    goal, guarantee = promised_level(model), calibration.guarantee
    if calibration.for_numbers:
        seen = outcomes.coverage.of_table(calibration, outcomes.rows.target)
        users = UserCoverage(seen, model.schema, outcomes.rows.user, calibration.promise.cover == "user")
        yield coverage_chart("Coverage by predicted value", _by_prediction(users, outcomes.predictions[:, 0]), goal)
        if "interval_width" in figures:
            yield _widths(outcomes.coverage.sizes)
        return
    if parts := figures["by_class"]:
        alphas = dict(zip(model.schema.classes or (), (goal and guarantee and guarantee.alphas) or (), strict=False))
        goals, each = [1 - alphas[label] for label in parts if alphas], bool(guarantee and guarantee.within == "class")
        yield coverage_chart("Coverage by class", [_part(named(k), parts[k]) for k in parts], goal, each, goals=goals)
    yield _sizes(figures)


def promised_level(model: Model) -> float | None:
    guarantee = model.calibration and model.calibration.guarantee
    return 1 - guarantee.alpha if guarantee and guarantee.loss == MISCOVERAGE else None


def worst_slice(evidence: Evidence) -> h.Element | None:
    """A line on the worst-covered slice, which is a warning if that is clearly below the promised level."""
    if not (worst := evidence.figures.get("worst_slice")):
        return None
    (low, high), goal = worst["coverage_interval"], promised_level(evidence.model)
    return h.p(class_="notice" if high < (goal or 0) else None)[
        "The worst-covered slice is ",
        named(worst["feature"]),
        ": ",
        named(worst["slice"]),
        f", with {percent(worst['coverage'])} of {worst['rows']:,} rows",
        f" ({percent(low)} to {percent(high)}, allowing for the search).",
    ]


def coverage_chart(
    title: h.Node,
    parts: Sequence[Part],
    goal: float | None,
    promised: bool = False,
    unit: str = "rows",
    goals: Sequence[float] = (),
) -> h.Element:
    """The largest parts, each with its 95% interval, against the `goal` or else their own `goals`."""
    rows = []
    for k in sorted(sorted(range(len(parts)), key=lambda k: -parts[k][2])[:_MOST_PARTS]):
        (label, share, count), own = parts[k], goals[k] if goals else goal
        cells = [percent(share.value), f"{count:,.0f}"]
        rows.append(Row(label, [share.value], cells, (share.low, share.high), share.high < (own or 0), own))
    axis = Axis.around([min([goal or 1, *goals]) - 0.03, 1, *(row.span[0] for row in rows if row.span)], shares=True)
    caption = "No coverage is promised."
    if goal is not None:
        level = round_percent(goal) if all(row.goal == goal for row in rows) else "the level"
        caption = f"Dashes mark {level}, which is promised {'for each' if promised else 'overall, not for each'}."
    caption += " Bands are 95% intervals" + ("; red is clearly below." if any(row.alarming for row in rows) else ".")
    if len(parts) > _MOST_PARTS:
        caption += f" Only the {_MOST_PARTS} largest are shown."
    return figure(title, caption, dots(rows, axis, ["covered", unit]))


def _part(label: h.Node, figures: Mapping[str, Any]) -> Part:
    return label, Estimate(figures["coverage"], *figures["coverage_interval"]), figures["rows"]


def _by_prediction(users: UserCoverage, values: Floats) -> list[Part]:
    fifth = np.searchsorted(np.quantile(values, [0.2, 0.4, 0.6, 0.8]), values)
    return [
        _part(_between(float(values[fifth == k].min()), float(values[fifth == k].max())), part)
        for k, part in users.by(fifth, range(5)).items()
    ]


def _sizes(figures: Mapping[str, Any]) -> h.Element:
    counts = {size: part["rows"] for size, part in figures["by_size"].items()}
    rows = []
    for low, end in pairwise([*(low for low in _SIZES if low <= max(counts)), max(counts) + 1]):
        high = end - 1
        label = "empty" if not high else f"{low}{f' to {high}' * (low < high)} class{'es' * (high > 1)}"
        rows.append(_bar(h.span[label], sum(counts.get(size, 0) for size in range(low, end)), figures["rows"]))
    caption = "Rows, by how many classes their set holds. One is a firm answer; an empty set is always a miss."
    return figure("Set sizes", caption, bars(rows))


def _widths(widths: Floats) -> h.Element:
    finite, rows = widths[np.isfinite(widths)], []
    if len(finite) and np.ptp(finite) <= 1e-6 * finite.max():
        rows.append(_bar(h.span[number(finite[0])], len(finite), len(widths)))
    elif len(finite):
        counts, edges = (each.tolist() for each in np.histogram(finite, _MOST_BARS))
        rows += [
            _bar(_between(*ends), int(count), len(widths)) for count, ends in zip(counts, pairwise(edges), strict=True)
        ]
    if len(finite) < len(widths):
        rows.append(_bar(h.span["unbounded"], len(widths) - len(finite), len(widths)))
    return figure("Interval widths", "Rows, by the width of their interval. A narrower one says more.", bars(rows))


def _bar(label: h.Node, count: int, total: int) -> Row:
    return Row(label, [count], [percent(count / total), f"{count:,}"])


def _between(low: float, high: float) -> h.Element:
    digits = next((digits for digits in range(3, 9) if number(low, digits) != number(high, digits)), None)
    return h.span[f"{number(low, digits)} to {number(high, digits)}" if digits else number(low)]
