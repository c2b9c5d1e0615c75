"""How often the sets or intervals hold the truth, for whom, and how large they are."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import htpy as h
import numpy as np

from hedgerow.evaluation.coverage import UserCoverage
from hedgerow.report.axes import Axis, number, percent, round_percent
from hedgerow.report.charts import Row, bars, dots
from hedgerow.report.evidence import Breakdown, Evidence
from hedgerow.report.markup import figure, named
from hedgerow_core import Floats
from hedgerow_core.calibration import MISCOVERAGE

Part: TypeAlias = tuple[h.Node, Mapping[str, Any]]

_MOST_PARTS = 30
_MOST_BARS = 8
_SIZES = (0, 1, 2, 3, 4, 5, 6, 11, 21, 51, 101)  # where each bar of set sizes starts


def coverage(evidence: Evidence) -> Iterator[h.Element]:
    model, outcomes, figures = evidence.model, evidence.outcomes, evidence.figures
    if (calibration := model.calibration) is None or outcomes.coverage is None:
        return
    users = UserCoverage(outcomes.coverage, model.schema, outcomes.rows.user, calibration.promise.cover == "user")
    guarantee = calibration.guarantee
    guarantee = guarantee if guarantee and guarantee.loss == MISCOVERAGE else None
    goal, within = (1 - guarantee.alpha, guarantee.within) if guarantee else (None, None)
    if calibration.for_numbers:
        yield _chart("Coverage by predicted value", _by_prediction(users, outcomes.predictions[:, 0]), goal)
        yield _widths(outcomes.coverage.sizes)
    else:
        if parts := figures["by_class"]:
            own = dict(zip(model.schema.classes or (), (guarantee and guarantee.alphas) or (), strict=False))
            goals = [{"goal": 1 - own[label]} if own else {} for label in parts]
            named_parts: list[Part] = [
                (named(label), parts[label] | each) for label, each in zip(parts, goals, strict=True)
            ]
            yield _chart("Coverage by class", named_parts, goal, within == "class")
        yield _sizes(figures)
    for place, breakdown in enumerate(evidence.breakdowns):
        title = h.span["Coverage by ", named(breakdown.column)]
        promised = within == "group" and "group" in calibration.needs and place == 0
        yield _chart(title, _by_group(users, breakdown), goal, promised)


def _chart(title: h.Node, parts: Sequence[Part], goal: float | None, promised: bool = False) -> h.Element:
    """The largest parts, each with its 95% interval. A part may have a "goal" of its own."""
    largest = sorted(sorted(range(len(parts)), key=lambda k: -parts[k][1]["rows"])[:_MOST_PARTS])
    rows = []
    for label, part in (parts[k] for k in largest):
        share, (low, high), own = part["coverage"], part["coverage_interval"], part.get("goal", goal)
        rows.append(Row(label, [share], [percent(share), f"{part['rows']:,}"], (low, high), high < (own or 0), own))
    axis = Axis.around([(goal or 1) - 0.03, 1, *(row.span[0] for row in rows if row.span)], shares=True)
    caption = "No coverage is promised."
    if goal is not None:
        level = round_percent(goal) if all(row.goal == goal for row in rows) else "the level"
        caption = f"Dashes mark {level}, which is promised {'for each' if promised else 'overall, not for each'}."
    caption += " Bands are 95% intervals" + ("; red is clearly below." if any(row.alarming for row in rows) else ".")
    if len(parts) > _MOST_PARTS:
        caption += f" Only the {_MOST_PARTS} largest are shown."
    return figure(title, caption, dots(rows, axis, ["covered", "rows"]))


def _by_group(users: UserCoverage, breakdown: Breakdown) -> list[Part]:
    labels = breakdown.labels
    parts = users.by(np.nan_to_num(breakdown.codes, nan=len(labels)), range(len(labels) + 1))
    return [(named(labels[k]) if k < len(labels) else h.em["missing or unknown"], part) for k, part in parts.items()]


def _by_prediction(users: UserCoverage, values: Floats) -> list[Part]:
    fifth = np.searchsorted(np.quantile(values, [0.2, 0.4, 0.6, 0.8]), values)
    return [
        (_between(float(values[fifth == k].min()), float(values[fifth == k].max())), part)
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
