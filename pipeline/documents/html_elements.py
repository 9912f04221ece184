"""What an HTML element is to the text in and around it, in a page or in another format's string."""

import re

from pipeline.documents.attributes import StartTag

INLINE = {
    "a", "abbr", "acronym", "b", "bdi", "bdo", "big", "br", "cite", "code", "data", "del", "dfn", "em", "font", "i",
    "img", "input", "ins", "kbd", "mark", "math", "nobr", "output", "picture", "q", "s", "samp", "small", "span",
    "strike", "strong", "sub", "sup", "svg", "time", "tt", "u", "var", "wbr",
}  # fmt: skip
BLOCKS = {
    "address", "article", "aside", "blockquote", "body", "caption", "dd", "details", "div", "dl", "dt", "fieldset",
    "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "head", "header", "hr", "html",
    "legend", "li", "main", "nav", "ol", "option", "p", "pre", "section", "select", "summary", "table", "tbody", "td",
    "tfoot", "th", "thead", "title", "tr", "ul",
}  # fmt: skip
CODE = {"code", "kbd", "math", "pre", "samp", "tt", "var"}  # Kept, unless they say translate="yes".

_ICON_FONT = re.compile(r"(?:^|\s)(?:material-(?:icons|symbols)|google-(?:symbols|material-icons))")
_LIGATURE = re.compile(r"\s*[a-z0-9_-]+\s*")


def stated_translation(tag: StartTag) -> bool | None:
    """Whether the element asks to be translated. None if it does not say."""
    stated = tag.get("translate").lower() if "translate" in tag.attributes else None
    if stated in ("", "yes", "no") or "notranslate" in tag.get("class").split():
        return stated in ("", "yes")
    return None


def is_icon(name: str, tag: StartTag, text: str, start: int, end: int) -> bool:
    """Whether its content, from `start` to `end`, is a name that an icon font draws as a picture."""
    if _ICON_FONT.search(tag.get("class")):
        return True
    is_decoration = name == "i" or tag.get("aria-hidden") == "true"
    is_icon = name.endswith("-icon") or (is_decoration and "icon" in tag.get("class").lower())
    return is_icon and bool(_LIGATURE.fullmatch(text, start, end))
