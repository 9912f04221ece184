"""Where the attributes of an HTML or XML start tag are, and edits that change them."""

import html
import re
from collections.abc import Iterator, Mapping
from html.entities import html5
from typing import NamedTuple

from pipeline.documents.splicing import Edit

_NAME = re.compile(r"<[^\s/>]*")
_ATTRIBUTE = re.compile(r"""[\s/]*+([^\s/>][^\s/>=]*+)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+))?""", re.ASCII)
_REFERENCE = re.compile(r"&#\w++;?|&(?P<name>[A-Za-z0-9]++;?)(?P<equals>=?)")


def unescaped(value: str) -> str:
    """In an attribute, unlike in text, `&copy=2` and `&copyright` hold no reference."""

    def replaced(found: re.Match[str]) -> str:
        name = found["name"]
        is_reference = name is None or (name in html5 and (name.endswith(";") or not found["equals"]))
        return html.unescape(found[0]) if is_reference else found[0]

    return _REFERENCE.sub(replaced, value)


def escaped(value: str, quote: str) -> str:
    return html.escape(value, quote=False).replace(quote, "&#39;" if quote == "'" else "&quot;")


class Attribute(NamedTuple):
    start: int  # With the space before it.
    name_end: int
    value_start: int  # With its quote.
    end: int
    spelled: str  # The value as it is written, with its quotes.

    @property
    def quote(self) -> str:
        return self.spelled[0] if self.spelled.startswith(("'", '"')) else ""

    @property
    def value(self) -> str:
        return unescaped(self.spelled[1:-1] if self.quote else self.spelled)

    def changed_to(self, value: str) -> Edit:
        quote = self.quote or '"'
        equals = "=" if self.value_start == self.name_end else ""
        return Edit(self.value_start, self.end, f"{equals}{quote}{escaped(value, quote)}{quote}")


class StartTag(NamedTuple):
    attributes: dict[str, Attribute]  # By their names in lower case, with any prefix.
    attributes_end: int

    @classmethod
    def at(cls, text: str, start: int, end: int) -> "StartTag":
        name = _NAME.match(text, start, end)
        attributes: dict[str, Attribute] = {}
        position = name.end() if name else start
        while found := _ATTRIBUTE.match(text, position, end):
            value_start = found.end() if found[2] is None else found.start(2)
            attribute = Attribute(position, found.end(1), value_start, found.end(), found[2] or "")
            attributes.setdefault(found[1].lower(), attribute)
            position = found.end()
        return cls(attributes, position)

    def get(self, name: str) -> str:
        return self.attributes[name].value if name in self.attributes else ""

    def setting(self, values: Mapping[str, str | None]) -> Iterator[Edit]:
        """None removes an attribute."""
        added = ""
        for name, value in values.items():
            if old := self.attributes.get(name.lower()):
                yield Edit(old.start, old.end, "") if value is None else old.changed_to(value)
            elif value is not None:
                added += f' {name}="{html.escape(value)}"'
        if added:
            yield Edit(self.attributes_end, self.attributes_end, added)
