"""The page's recurring parts. htpy escapes every string, so no label needs to be trusted."""

from collections.abc import Iterable, Sequence

import htpy as h


def named(label: object) -> h.Element:
    """A name from the user's table, isolated so that right-to-left text does not reorder the words around it."""
    return h.bdi(".name")[str(label)]


def listed(labels: Sequence[object], most: int = 8) -> list[h.Node]:
    names = [part for label in labels[:most] for part in (", ", named(label))][1:]
    return [*names, len(labels) > most and f" and {len(labels) - most:,} more"]


def table(header: Sequence[h.Node], rows: Iterable[Sequence[h.Node]], style: str) -> h.Element:
    head = bool(header) and h.thead[h.tr[[h.th[cell] for cell in header]]]
    return h.table(class_=style)[head, h.tbody[[h.tr[[h.td[cell] for cell in row]] for row in rows]]]


def section(title: str, *content: h.Node) -> h.Element:
    return h.section[h.h2[title], content]


def figure(title: h.Node, caption: h.Node, *content: h.Node) -> h.Element:
    return h.figure[h.figcaption[h.h3[title], caption and h.p[caption]], content]


def folded(title: str, *content: h.Node, appendix: bool = False) -> h.Element:
    """Content that opens on a click. It is printed, unless it is an `appendix`."""
    return h.details(class_={"appendix": appendix})[h.summary[title], content]
