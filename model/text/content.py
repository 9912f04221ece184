"""Text with inline markup, in no format's own spelling. A translation can move the marks, but never write one."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Open:
    """The start of an element, such as <b>. Its `key` is unique in the content, and means nothing to translation."""

    key: int
    is_script: bool = field(default=False, compare=False, repr=False)  # A superscript or a subscript.


@dataclass(frozen=True)
class Close:
    key: int


@dataclass(frozen=True)
class Atom:
    """An element that is carried over whole: <br>, <code>x</code>, an XLIFF <ph>."""

    key: int
    is_word: bool = True  # It stands for words, as a variable does. False for a break, an anchor or a time stamp.


Mark = Open | Close | Atom
Content = tuple[str | Mark, ...]  # Elements nest properly. Strings are plain text, with nothing escaped.


def text_of(content: Content) -> str:
    return "".join(part for part in content if isinstance(part, str))
