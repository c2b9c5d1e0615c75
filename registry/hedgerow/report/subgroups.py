"""The main figures of each category or band of some columns, exact or private."""

import math
from collections.abc import Iterator, Mapping

import attrs
import htpy as h

from hedgerow.evaluation.estimates import Breakdown, Estimate, Evaluation
from hedgerow.model import Model
from hedgerow.report.axes import Axis
from hedgerow.report.charts import Row, dots
from hedgerow.report.coverage import coverage_chart, promised_level
from hedgerow.report.evidence import MOST_GROUPS
from hedgerow.report.markup import figure, folded, listed, named, section, table
from hedgerow.report.quality import interval, listed_metrics, metric
from hedgerow_core import Label
from hedgerow_plugins.calibrators.subgroups import MISSING

Groups = Mapping[Label, Mapping[str, Estimate]]

_RANKING = "auc", "concordance", "accuracy", "rmse"  # The first of these that a model has is drawn.
_LEVEL = "predicted_over_observed", "observed"
_MOST_CHARTS = 4
_ROOM = 3  # A ratio's interval is drawn up to this many times the largest ratio, since it may have no end.


def subgroups(model: Model, results: Evaluation) -> h.Element | None:
    if not results.by:
        return None
    note = "Bands are 95% intervals. A small group's figures are vague, so compare the bands and not the dots."
    return section(
        "How it does for each group", h.p[note], [list(_column(model, results, each)) for each in results.by]
    )


def _column(model: Model, results: Evaluation, breakdown: Breakdown) -> Iterator[h.Node]:
    size = "rows" if results.exact else "users"
    seen = {label: metrics for label, metrics in breakdown.groups.items() if metrics}
    largest = set(sorted(seen, key=lambda label: -seen[label][size].value)[:MOST_GROUPS])
    groups = {label: metrics for label, metrics in seen.items() if label in largest}
    hidden = [label for label in breakdown.partition.labels[:-1] if label not in seen and not results.exact]
    yield h.h3(".column")["By ", named(breakdown.name)]
    if len(groups) == MOST_GROUPS < breakdown.partition.count - 1:
        yield h.p[f"Only the {MOST_GROUPS} largest are shown."]
    if hidden:
        yield h.p["Too few users to show: ", listed(hidden), "."]
    if not groups:
        return
    present = [key for key in listed_metrics(results) if any(key in metrics for metrics in groups.values())]
    first = [next((key for key in keys if key in present), None) for keys in (_RANKING, _LEVEL)]
    keys = [key for key in (*first, "flagged", "recall") if key in present]
    keys = keys if any(first) else present[:2]
    charts = [_chart(key, groups, results.metrics[key]) for key in keys[:_MOST_CHARTS] if key and key != "coverage"]
    if parts := [
        (_label(label), each["coverage"], each[size].value) for label, each in groups.items() if "coverage" in each
    ]:
        goal, promised = promised_level(model), _promised(model, breakdown)
        charts.insert(0, coverage_chart(h.span["Coverage by ", named(breakdown.name)], parts, goal, promised, size))
    yield h.div(".cards.pairs")[charts]
    rows = [[size.capitalize(), *(f"{each[size].value:,.0f}" for each in groups.values())]]
    cells: list[list[h.Node]] = [[metric(key).name, *(_cell(key, each) for each in groups.values())] for key in present]
    yield folded("All figures of these groups", table(["", *map(_label, groups)], [*rows, *cells], "plain wide"))


def _promised(model: Model, breakdown: Breakdown) -> bool:
    """Whether each of these very groups has a threshold of its own."""
    if (calibration := model.calibration) is None or calibration.guarantee is None:
        return False
    grouped = calibration.guarantee.within == "group" and "group" in calibration.needs
    return breakdown.partition in calibration.partitions or (
        grouped and breakdown.partition.column in model.schema.context["group"]
    )


def _chart(key: str, groups: Groups, overall: Estimate) -> h.Element | None:
    """A group is left out if nothing is known of its figure."""
    about, ratio, rows = metric(key), key == "predicted_over_observed", []
    found = {k: each for k, each in groups.items() if key in each and (each[key].low, each[key].high) != (0, 1)}
    finite = [each[key].value for each in found.values() if each[key].value < math.inf]
    most = _ROOM * max([1, *finite]) if ratio else math.inf
    for label, each in found.items():
        value, low, high = (min(end, most) for end in attrs.astuple(each[key]))
        goal = 1.0 if ratio else (each.get("predicted", overall) if key == "observed" else overall).value
        rows.append(Row(_label(label), [value], [about.write(each[key].value)], (low, high), goal=goal))
    if not (ends := [end for row in rows for end in (row.goal or 0, *(row.span or ())) if math.isfinite(end)]):
        return None
    caption = "On the dashes there is no bias." if key in _LEVEL else "The dashes are at the figure of everyone."
    return figure(about.name, caption, dots(rows, Axis.around(ends, shares=about.write(0.5).endswith("%"))))


def _cell(key: str, metrics: Mapping[str, Estimate]) -> h.Node:
    write = metric(key).write
    return key in metrics and [write(metrics[key].value), h.small[interval(metrics[key], write)]]


def _label(label: Label) -> h.Element:
    return h.em["missing or unknown"] if label == MISSING else named(label)
