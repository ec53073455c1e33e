"""Building HTML in which a string is always text."""

import html
from collections.abc import Iterable, Sequence

from ambervault import words


class Markup(str):
    """HTML that `tag` has made."""


Content = str | Iterable["Content"]


def _joined(content: Content) -> str:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return html.escape(words.printable(content))
    return "".join(map(_joined, content))


def tag(name: str, *content: Content, **attributes: str) -> Markup:
    """`name` may have classes after dots, as in `span.warn`."""
    element, *classes = name.split(".")
    named = attributes | ({"class": " ".join(classes)} if any(classes) else {})
    written = "".join(f' {key}="{html.escape(value)}"' for key, value in named.items())
    return Markup(f"<{element}{written}>{_joined(content)}</{element}>")


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]]) -> Markup:
    head = tag("tr", (tag("th", heading) for heading in headings))
    body = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    return tag("div.scroll", tag("table", tag("thead", head), tag("tbody", body)))
