"""HTML in which a plain string is always text: only `Markup` passes through as it is."""

from collections.abc import Iterable
from html import escape

from crashsweep.report.text import visible, visible_lines


class Markup(str):
    __slots__ = ()


Child = str | None | Iterable["Child"]


def tag(name: str, *children: Child, **attributes: str | int | None) -> Markup:
    """`class_` is `class`, and `aria_label` is `aria-label`."""
    spelled = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(visible(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{spelled}>{join(children)}</{name}>")


def join(child: Child) -> Markup:
    if isinstance(child, Markup):
        return child
    if isinstance(child, str):
        return Markup(escape("\n".join(visible_lines(child))))
    return Markup("".join(map(join, child or ())))


def definitions(pairs: Iterable[tuple[str, Child]]) -> Markup:
    return tag("dl", (tag("div", tag("dt", name), tag("dd", value)) for name, value in pairs))
