"""Three kinds of chart, as inline SVG. Labels stay in the HTML beside it, where a long one can wrap."""

from collections.abc import Iterator, Sequence

import attrs
import htpy as h

from hedgerow.report.axes import Axis
from hedgerow.report.markup import table
from hedgerow_core import Floats

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 360, 54, 16, 8, 24
_STRIP = h.svg(".strip")


@attrs.frozen
class Row:
    """A line of a chart: a mark for each value, perhaps a `span` around them, and `cells` of text after it."""

    label: h.Node
    values: Sequence[float]
    cells: Sequence[h.Node] = ()
    span: tuple[float, float] | None = None
    alarming: bool = False
    goal: float | None = None


def bars(rows: Sequence[Row]) -> h.Element:
    longest = max(row.values[0] for row in rows) or 1

    def bar(row: Row) -> h.Element:
        return _STRIP[h.rect(y="20%", height="60%", rx=2, width=_part(row.values[0] / longest), class_=_ink(row, 0))]

    return table((), ([row.label, bar(row), *row.cells] for row in rows), "chart")


def dots(rows: Sequence[Row], axis: Axis, header: Sequence[str] = ()) -> h.Element:
    """Each row's values along one axis, with a line at its goal."""

    def rule(place: float, style: str) -> h.Element:
        return h.line(x1=_part(place), x2=_part(place), y1=0, y2="100%", class_=style)

    def marks(row: Row) -> Iterator[h.Node]:
        yield (
            [rule(place, "grid") for place, _ in axis.ticks()],
            row.goal is not None and rule(axis.place(row.goal), "goal"),
        )
        if row.span:
            start, end = (_part(axis.place(end)) for end in row.span)
            yield h.line(x1=start, x2=end, y1="50%", y2="50%", class_=["span", _ink(row, 0)])
        for series, value in enumerate(row.values):
            yield h.circle(cx=_part(axis.place(value)), cy="50%", r="4.5", class_=_ink(row, series))

    scale = _STRIP[[h.text(x=_part(place), y=18, text_anchor="middle")[text] for place, text in axis.ticks()]]
    return table([None, scale, *header], ([row.label, _STRIP[marks(row)], *row.cells] for row in rows), "chart")


def lines(
    x: Floats,
    series: Floats,
    across: Axis,
    up: Axis,
    height: int = 180,
    diagonal: bool = False,
    spans: Sequence[tuple[float, float] | None] = (),
) -> h.Element:
    """A line for each column of `series`. Beside a `diagonal`, its points are marked, each with any of the `spans`."""

    def at(right: float, above: float) -> tuple[str, str]:
        return (
            f"{_LEFT + right * (_WIDTH - _LEFT - _RIGHT):.1f}",
            f"{height - _BOTTOM - above * (height - _BOTTOM - _TOP):.1f}",
        )

    def path(points: Sequence[tuple[str, str]], style: str) -> h.Element:
        return h.polyline(points=" ".join(map(",".join, points)), class_=style)

    def marks() -> Iterator[h.Node]:
        for place, text in up.ticks():
            yield path([at(0, place), at(1, place)], "grid")
            yield h.text(x=_LEFT - 6, y=at(0, place)[1], dy=4, text_anchor="end")[text]
        for place, text in across.ticks():
            yield path([at(place, 0), at(place, 1)], "grid")
            yield h.text(x=at(place, 0)[0], y=height - 7, text_anchor="middle")[text]
        yield diagonal and path([at(0, 0), at(1, 1)], "goal")
        for right, span in zip(x, spans, strict=False):
            yield span and path([at(across.place(right), up.place(end)) for end in span], "span ink0")
        for index, values in enumerate(series.T):
            points = [at(across.place(right), up.place(above)) for right, above in _above(x, values, up.low)]
            yield path(points, f"curve ink{index}")
            if diagonal or len(points) < 3:
                yield [h.circle(cx=x, cy=y, r="3.5", class_=f"ink{index}") for x, y in points]

    return h.svg(".lines", viewBox=f"0 0 {_WIDTH} {height}")[marks()]


def legend(labels: Sequence[h.Node]) -> h.Element:
    return h.ul(".legend")[[h.li[h.i(class_=f"ink{index}"), label] for index, label in enumerate(labels)]]


def _above(x: Floats, y: Floats, floor: float) -> Iterator[tuple[float, float]]:
    """The points of a line, which runs along the `floor` wherever it would fall below it."""
    for k in range(len(x)):
        if k and (y[k - 1] < floor) != (y[k] < floor):
            yield x[k - 1] + (x[k] - x[k - 1]) * (floor - y[k - 1]) / (y[k] - y[k - 1]), floor
        if y[k] >= floor:
            yield x[k], y[k]


def _part(share: float) -> str:
    return f"{share:.2%}"


def _ink(row: Row, series: int) -> str:
    return "alarm" if row.alarming else f"ink{series}"
