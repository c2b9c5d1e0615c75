"""Predicted and observed survival, in bands of risk."""

from collections.abc import Iterator, Mapping, Sequence

import htpy as h
import numpy as np

from hedgerow.report.axes import Axis
from hedgerow.report.markup import figure, named
from hedgerow_core import Schema

Curve = Mapping[str, Sequence[float]]

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 360, 260, 46, 16, 8, 24
_INKS = "ink0", "ink2", "ink1", "alarm"  # These run from the lowest risk to the highest.


def survival_curves(curves: Sequence[Curve], schema: Schema) -> h.Element:
    """For each band, a line of its predicted survival, and a dot and an interval for what was observed."""
    across = Axis(0.0, max(max(curve["times"]) for curve in curves) or 1.0)
    up = Axis.around([1.0, *(min(*curve["low"], *curve["predicted"]) for curve in curves)], shares=True)
    inks = [_INKS[round(place)] for place in np.linspace(0, len(_INKS) - 1, len(curves))]

    def marks() -> Iterator[h.Node]:
        for place, text in up.ticks():
            yield h.polyline(".grid", points=_points([0, 1], [place, place]))
            yield h.text(x=_LEFT - 6, y=_y(place), dy=4, text_anchor="end")[text]
        for place, text in across.ticks():
            yield h.polyline(".grid", points=_points([place, place], [0, 1]))
            yield h.text(x=_x(place), y=_HEIGHT - 7, text_anchor="middle")[text]
        for curve, ink in zip(curves, inks, strict=True):
            times = [across.place(time) for time in curve["times"]]
            predicted, observed, low, high = (
                [up.place(value) for value in curve[name]] for name in ("predicted", "observed", "low", "high")
            )
            band = _points([*times, *times[::-1]], [*low, *high[::-1]])
            yield h.g(class_=ink)[
                h.polygon(points=band, fill="currentColor", opacity="0.16", style="color: var(--ink)"),
                h.polyline(".curve", points=_points(times, predicted)),
                [h.circle(cx=_x(time), cy=_y(value), r=3) for time, value in zip(times, observed, strict=True)],
            ]

    ranks = ["Lowest risk", *["Higher"] * (len(curves) - 2), "Highest"] if len(curves) > 1 else ["One band"]
    labels = [f"{rank} ({curve['share'][0]:.0%})" for rank, curve in zip(ranks, curves, strict=True)]
    caption = [
        "The share who have not had the event (up) by each value of ",
        named(schema.target.name),
        " (across). Lines are predicted. Dots are observed, with their 95% intervals shaded.",
    ]
    return figure(
        "Survival by band of risk",
        caption,
        h.ul(".legend")[[h.li[h.i(class_=ink), label] for ink, label in zip(inks, labels, strict=True)]],
        h.svg(".lines", viewBox=f"0 0 {_WIDTH} {_HEIGHT}")[marks()],
    )


def _x(place: float) -> str:
    return f"{_LEFT + place * (_WIDTH - _LEFT - _RIGHT):.1f}"


def _y(place: float) -> str:
    return f"{_HEIGHT - _BOTTOM - place * (_HEIGHT - _BOTTOM - _TOP):.1f}"


def _points(across: Sequence[float], up: Sequence[float]) -> str:
    return " ".join(f"{_x(right)},{_y(above)}" for right, above in zip(across, up, strict=True))
