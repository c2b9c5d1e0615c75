"""HTML as a tree. Text can only enter as text, so none of it needs to be trusted."""

import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring

Content: TypeAlias = Element | str | None

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def tag(name: str, /, *content: Content, **attributes: object) -> Element:
    """An element. `class_` and `aria_label` stand for `class` and `aria-label`, and None is left out."""
    element = Element(name, {key.strip("_").replace("_", "-"): str(value) for key, value in attributes.items()})
    for part in content:
        if isinstance(part, Element):
            element.append(part)
        elif part and len(element):
            element[-1].tail = (element[-1].tail or "") + part
        elif part:
            element.text = (element.text or "") + part
    return element


def named(label: object) -> Element:
    """A name from the user's table, kept from turning the direction of the words around it."""
    return tag("bdi", str(label), class_="name")


def listed(labels: Sequence[object], most: int = 8) -> list[Content]:
    names = [part for label in labels[:most] for part in (", ", named(label))][1:]
    return [*names, f" and {len(labels) - most:,} more" if len(labels) > most else None]


def table(header: Sequence[Content], rows: Iterable[Sequence[Content]], style: str) -> Element:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header))) if header else None
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("table", head, body, class_=style)


def section(title: str, *content: Content) -> Element:
    return tag("section", tag("h2", title), *content)


def figure(title: Content, caption: Content, *content: Content) -> Element:
    return tag("figure", tag("figcaption", tag("h3", title), tag("p", caption) if caption else None), *content)


def folded(title: str, *content: Content) -> Element:
    return tag("details", tag("summary", title), *content)


def serialise(root: Element) -> str:
    return _UNPRINTABLE.sub("\ufffd", f"<!doctype html>\n{tostring(root, 'unicode', method='html')}\n")
