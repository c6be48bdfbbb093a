"""HTML in which everything is text unless it was built here."""

from collections.abc import Iterable, Sequence
from html import escape


class Markup(str):
    """HTML that is safe to put in a page."""


def joined(parts: Iterable[object]) -> Markup:
    return Markup("".join(p if isinstance(p, Markup) else escape(str(p)) for p in parts))


def element(tag: str, *parts: object, **attributes: str) -> Markup:
    """An element. A trailing underscore, as in `class_`, is dropped from an attribute's name."""
    spelled = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Markup(f"<{tag}{spelled}>{joined(parts)}</{tag}>")


def grid(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    """A table that scrolls if it is large."""
    head = element("thead", element("tr", *(element("th", cell) for cell in headings)))
    body = (element("tr", *(element("td", cell) for cell in row)) for row in rows)
    return element("div", element("table", head, element("tbody", *body)), class_="grid")


def bar(share: float, text: str) -> Markup:
    """Text on a background that is filled to `share`."""
    return element("span", text, class_="bar", style=f"--share:{min(max(share, 0), 1):.0%}")
