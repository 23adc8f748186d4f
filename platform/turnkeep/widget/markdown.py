"""Replies as HTML that is safe on someone else's page, and that loads nothing."""

from collections.abc import Sequence
from html import escape

import nh3
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

_TAGS = {
    *("p", "br", "hr", "strong", "em", "s", "a", "code", "pre", "blockquote", "ul", "ol", "li"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td"),
}
_parser = MarkdownIt("js-default", {"breaks": True})  # Raw HTML stays text.


def _image_as_text(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: object) -> str:
    """An image's address could carry what the agent knows to whoever serves it."""
    return escape(tokens[index].content)


_parser.add_render_rule("image", _image_as_text)
_cleaner = nh3.Cleaner(
    tags=_TAGS,
    attributes={"a": {"href"}, "ol": {"start"}, "*": set()},
    url_schemes={"http", "https", "mailto", "tel"},
    link_rel="noopener noreferrer nofollow",
    set_tag_attribute_values={
        "a": {"target": "_blank"},
        # They scroll sideways, which takes focus on a keyboard.
        **{tag: {"tabindex": "0"} for tag in ("pre", "table")},
        **{tag: {"dir": "auto"} for tag in ("p", "ul", "ol", "blockquote")},
    },
)


def to_html(markdown: str) -> str:
    return _cleaner.clean(_parser.render(markdown))
