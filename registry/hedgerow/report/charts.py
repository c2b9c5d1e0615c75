"""Three kinds of chart, as inline SVG. Labels stay in the HTML beside it, where a long one can wrap."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import attrs

from hedgerow.report.axes import Axis
from hedgerow.report.markup import Content, table, tag
from hedgerow_core import Floats

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 360, 54, 16, 8, 24


@attrs.frozen
class Row:
    """A line of a chart: a mark for each value, perhaps a `span` around them, and `cells` of text after it."""

    label: Content
    values: Sequence[float]
    cells: Sequence[Content] = ()
    span: tuple[float, float] | None = None
    alarming: bool = False


def bars(rows: Sequence[Row]) -> Element:
    longest = max(row.values[0] for row in rows) or 1

    def bar(row: Row) -> Element:
        return _strip(
            tag("rect", y="20%", height="60%", rx=2, width=_part(row.values[0] / longest), class_=_ink(row, 0))
        )

    return table((), ([row.label, bar(row), *row.cells] for row in rows), "chart")


def dots(rows: Sequence[Row], axis: Axis, goal: float | None = None, header: Sequence[str] = ()) -> Element:
    """Each row's values along one axis, with a line at the `goal`."""

    def rule(place: float, style: str) -> Element:
        return tag("line", x1=_part(place), x2=_part(place), y1=0, y2="100%", class_=style)

    def marks(row: Row) -> Element:
        strip = _strip(*(rule(place, "grid") for place, _ in axis.ticks()))
        if goal is not None:
            strip.append(rule(axis.place(goal), "goal"))
        if row.span:
            start, end = (_part(axis.place(end)) for end in row.span)
            strip.append(tag("line", x1=start, x2=end, y1="50%", y2="50%", class_=f"span {_ink(row, 0)}"))
        for series, value in enumerate(row.values):
            strip.append(tag("circle", cx=_part(axis.place(value)), cy="50%", r=4.5, class_=_ink(row, series)))
        return strip

    scale = _strip(*(tag("text", text, x=_part(place), y=18, text_anchor="middle") for place, text in axis.ticks()))
    return table([None, scale, *header], ([row.label, marks(row), *row.cells] for row in rows), "chart")


def lines(x: Floats, series: Floats, across: Axis, up: Axis, height: int = 180, diagonal: bool = False) -> Element:
    """A line for each column of `series`. With a `diagonal` to compare them to, its points are marked."""

    def at(right: float, above: float) -> tuple[float, float]:
        return round(_LEFT + right * (_WIDTH - _LEFT - _RIGHT), 1), round(
            height - _BOTTOM - above * (height - _BOTTOM - _TOP), 1
        )

    def path(points: Sequence[tuple[float, float]], style: str) -> Element:
        return tag("polyline", points=" ".join(f"{x},{y}" for x, y in points), class_=style)

    chart = tag("svg", viewBox=f"0 0 {_WIDTH} {height}", class_="lines")
    for place, text in up.ticks():
        chart.append(path([at(0, place), at(1, place)], "grid"))
        chart.append(tag("text", text, x=_LEFT - 6, y=at(0, place)[1] + 4, text_anchor="end"))
    for place, text in across.ticks():
        chart.append(path([at(place, 0), at(place, 1)], "grid"))
        chart.append(tag("text", text, x=at(place, 0)[0], y=height - 7, text_anchor="middle"))
    if diagonal:
        chart.append(path([at(0, 0), at(1, 1)], "goal"))
    for index, values in enumerate(series.T):
        points = [at(across.place(right), up.place(above)) for right, above in zip(x, values, strict=True)]
        chart.append(path(points, f"curve ink{index}"))
        if diagonal or len(points) < 3:
            chart.extend([tag("circle", cx=x, cy=y, r=3.5, class_=f"ink{index}") for x, y in points])
    return chart


def legend(labels: Sequence[Content]) -> Element:
    keys = (tag("li", tag("i", class_=f"ink{index}"), label) for index, label in enumerate(labels))
    return tag("ul", *keys, class_="legend")


def _strip(*marks: Element) -> Element:
    return tag("svg", *marks, class_="strip")


def _part(share: float) -> str:
    return f"{share:.2%}"


def _ink(row: Row, series: int) -> str:
    return "alarm" if row.alarming else f"ink{series}"
