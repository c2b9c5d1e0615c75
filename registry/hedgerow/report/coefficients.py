"""A linear model's coefficients, as a forest plot."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import htpy as h
import numpy as np

from hedgerow import summary
from hedgerow.report.axes import Axis
from hedgerow.report.charts import Row, dots
from hedgerow.report.markup import figure, folded, named, section
from hedgerow.storage.contents import ModelContents
from hedgerow_core import Column, FeatureDistribution, Floats, traits

_IN_VIEW = 24
_FIGURES = h.div(style="line-height:1.1;margin:5px 0")
_WIDE = 10  # An interval that is over this many times as wide as the median may run off the axis.
_ROUND_RATIOS = (1.1, 1.25, 1.5, 2, 3, 5, 10, 100, 1000, 10**6)


@attrs.frozen
class _RatioAxis(Axis):
    """A range of logarithms, whose ticks are ratios."""

    def ticks(self) -> list[tuple[float, str]]:
        ratio = next((each for each in _ROUND_RATIOS if math.log(each) * 4 >= self.high - self.low), math.inf)
        powers = range(math.ceil(self.low / math.log(ratio)), math.floor(self.high / math.log(ratio)) + 1)
        return [(self.place(math.log(ratio**power)), f"{ratio**power:.3g}") for power in powers]


def coefficients(model: ModelContents) -> h.Element | None:
    """The section on a model's coefficients, if it has any. It reads only the model."""
    offered = traits.Predictor.of(model.predictor)
    entries = [each for each in offered.tariff or () if each["feature"] is not None and each["interval"]]
    if not entries:
        return None
    ratio, features = summary.ratio_name(model), zip(model.schema.features, offered.distributions, strict=True)
    steps = {column.name: _step(column, seen) for column, seen in features}
    references = {each["feature"]: each["category"] for each in offered.tariff or () if each["term"] == "reference"}
    units = [steps[each["feature"]] if each["term"] == "slope" else 1.0 for each in entries]
    effects = np.array([[each["value"], *each["interval"]] for each in entries]) * np.array(units)[:, None]
    axis = _axis(effects, _RatioAxis if ratio else Axis)
    rows: dict[Any, list[Row]] = {}
    for each, unit, effect in zip(entries, units, effects, strict=True):
        value, low, high = np.clip(effect, axis.low, axis.high).tolist()
        point, interval = summary.effect_texts(effect[0], effect[1:], bool(ratio))
        label = h.span[named(each["feature"]), " ", h.small[_compared(each, unit, references)]]
        marks = [value] if value == effect[0] else []
        row = Row(label, marks, [_FIGURES[point, h.br, h.small[interval]]], (low, high), goal=0.0)
        rows.setdefault(each["class"], []).append(row)

    title, classes = (ratio or "coefficient").capitalize(), model.schema.classes or ()
    charts = []
    for key, own in rows.items():
        caption = classes and ["Of ", named(classes[-1] if key is None else key), " against ", named(classes[0]), "."]
        more = own[_IN_VIEW:] and folded(f"Further terms ({len(own) - _IN_VIEW:,})", dots(own[_IN_VIEW:], axis, [""]))
        charts.append(figure(f"{title}s", caption or None, dots(own[:_IN_VIEW], axis, [""]), more or None))
    note = (
        "What goes with a change in one feature while the others stay the same. The dashed line marks no effect. "
        f"{summary.allowance(model)} They show associations, not causes."
    )
    others = charts[1:] and folded(f"Other classes ({len(charts) - 1:,})", h.div(".cards")[charts[1:]])
    return section("Effects, with intervals", h.p[note], h.div(".cards")[charts[0]], others or None)


def _step(column: Column, seen: FeatureDistribution) -> float:
    """A power of ten that is near the feature's spread, so that all slopes can be read on one axis."""
    spread = float(np.ptp(seen.quantiles([0.16, 0.84]))) / 2
    step = 10.0 ** round(math.log10(spread) - 0.2) if spread > 0 else 1.0
    return max(step, 1.0) if column.integer or column.date else step


def _compared(entry: Mapping[str, Any], unit: float, references: dict[str, Any]) -> h.Node:
    if entry["term"] == "slope":
        return f"per\N{NO-BREAK SPACE}{unit:,.10g}"
    if entry["counts_as"] is not None:
        return f"missing against {summary.figure(entry['counts_as'])}"
    own = "missing" if entry["term"] == "missing" else named(entry["category"])
    return [own, " against ", named(references[entry["feature"]])]


def _axis(effects: Floats, kind: type[Axis]) -> Axis:
    """It holds 0 and most intervals. One that says next to nothing must not squeeze the others."""
    ends = effects[np.isfinite(effects).all(axis=1), 1:]
    widths = np.ptp(ends, axis=1)
    ends = ends[widths <= _WIDE * np.median(widths)] if len(ends) else ends
    reach = summary.UNKNOWN_RATIO if kind is _RatioAxis else np.inf
    return kind.around(np.clip([0.0, *ends.ravel()], -reach, reach))
