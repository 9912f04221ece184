"""The YAML or TOML at the top of a Markdown page. Of its values, only a few are prose."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import yaml

from pipeline.documents.markdown_inline import Field
from pipeline.documents.splicing import Edit, spliced

PROSE_KEYS = ("title", "subtitle", "description", "summary", "excerpt", "sidebar_label", "linkTitle")
MAX_CHARACTERS = 100_000  # Longer front matter is copied unread.

_END = r"(?:\r\n?|\n)"
_FRONT_MATTER = re.compile(
    rf"---[ \t]*{_END}(?=(?:\s*+#[^\r\n]*+)*+\s*+(?:\{{|---|[^\s:][^:\r\n]*+:))"  # Other text follows a rule.
    r"(?P<yaml>.*?)(?<=[\r\n])(?:---|\.\.\.)[ \t]*(?![^\r\n])"
    rf"|\+\+\+[ \t]*{_END}(?P<toml>.*?)(?<=[\r\n])\+\+\+[ \t]*(?![^\r\n])",
    re.DOTALL,
)
_TOML_PROSE = re.compile(rf"""^(?:{"|".join(PROSE_KEYS)}) *= *("(?!"")(?:[^"\\\n]|\\.)*+"|'(?!'')[^'\n]*+')""", re.M)
_TOML_TABLE = re.compile(r"^\[|\Z", re.MULTILINE)
_PLAIN = re.compile(r"[^\W\d_][\w .,;!?()'/-]* [\w.,;!?()'/-]+")  # With a space, it is neither `no` nor `null`.


class FrontMatter:
    def __init__(self, text: str) -> None:
        self._text, self.end = text, 0
        self.fields: list[Field] = []
        self.is_unread = False
        if found := _FRONT_MATTER.match(text):
            self.end, self.is_unread = found.end(), True
            if self.end <= MAX_CHARACTERS:
                with suppress(yaml.YAMLError, tomllib.TOMLDecodeError, RecursionError):
                    read = _yaml_fields if found.lastgroup == "yaml" else _toml_fields
                    self.fields = list(read(found[found.lastgroup or 0], found.start(found.lastgroup or 0)))
                    self.is_unread = False

    @property
    def outline(self) -> str:
        """All but its prose."""
        return spliced(self._text[: self.end], (Edit(field.start, field.end, "") for field in self.fields))


def _yaml_fields(text: str, offset: int) -> Iterator[Field]:
    root = yaml.compose(text, yaml.SafeLoader)
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise yaml.YAMLError("It has no keys.")
    for key, value in root.value if root else ():
        start = value.start_mark.index
        spelled = text[start : value.end_mark.index].rstrip()
        is_own_text = value.tag.endswith(":str") and start > key.start_mark.index and not spelled.startswith(("&", "!"))
        if key.value in PROSE_KEYS and is_own_text:
            prose = " ".join(value.value.split())
            yield Field(offset + start, offset + start + len(spelled), prose, partial(_spelled, value.style))


def _toml_fields(text: str, offset: int) -> Iterator[Field]:
    first_table = _TOML_TABLE.search(text)
    for found in _TOML_PROSE.finditer(text, 0, first_table.start() if first_table else 0):
        [prose] = tomllib.loads(found[0]).values()
        yield Field(offset + found.start(1), offset + found.end(1), prose, partial(_spelled, '"'))


def _spelled(style: str | None, text: str) -> str:
    """In the source's style where that can hold it. A string of JSON's is one in YAML and TOML too."""
    text = " ".join(re.sub("[\x7f-\x9f]", " ", text).split())
    if style == "'":
        return "'" + text.replace("'", "''") + "'"
    is_plain = style is None and (_PLAIN.fullmatch(text) or (text.isalpha() and yaml.safe_load(text) == text))
    return text if is_plain else json.dumps(text, ensure_ascii=False)
