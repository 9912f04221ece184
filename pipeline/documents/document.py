"""What all formats share: passages go to the model, and come back as edits of the original text."""

import html
import logging
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import ClassVar, Generic, NamedTuple, Self

from model.errors import UserError
from model.text.content import Atom, Content, Mark, Open
from model.text.language import Language
from model.translate.confidence import lowered
from model.translate.requests import DocumentNotice
from pipeline.documents.passages import TAG, DocumentPassage, Spelling, text_of, trimmed
from pipeline.documents.splicing import Edit, Lines, spliced
from pipeline.formats.languages import other_variants, surely_differ
from pipeline.formats.lines import MAX_LINE_BYTES

log = logging.getLogger("raymt")

MAX_TRIALS = 100  # In search of the segments that change the structure. Each parses the whole document.
CHANGES_STRUCTURE = "the translation would change the document's structure"

_NOT_TEXT = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # XML has no way to write these.


class Remark(NamedTuple):
    """What a reviewer should know about a segment's translation."""

    confidence: float
    notices: tuple[str, ...] = ()


class Paragraph(NamedTuple):
    """A segment as a reader sees it."""

    text: str
    line: int


class Document(ABC, Generic[Spelling]):
    has_character_references: ClassVar[bool] = False
    has_declarations: ClassVar[bool] = True  # Of its encoding. Otherwise, what looks like one is only quoted.
    max_parts: ClassVar[int] = 1_000_000  # Lines, tags or passages. Each takes about a kilobyte, however short it is.

    def __init__(self, text: str, languages: tuple[str, str], name: str, warns: bool = True) -> None:
        """Its warnings are about translating it, so one that is only read needs none."""
        self.text, self.languages, self.name, self._warns = text, languages, name, warns
        self._check_count(max(text.count("\n"), text.count("\r")), "lines")
        self._check_count(text.count("<"), "tags")
        self.lines = Lines(text)
        self.passages: list[DocumentPassage[Spelling]] = []
        self._remarks: dict[int, Remark] = {}  # By the passage's identity, as are the notices.
        self._notices: dict[int, tuple[str, ...]] = {}
        self._copied: set[int] = set()
        self._parse()
        for passage in self.passages:
            if len(text_of(passage.content)) > MAX_LINE_BYTES:
                raise UserError(
                    f"{name}, line {passage.line}: a segment has more than {MAX_LINE_BYTES:,} characters."
                    " Split it into paragraphs."
                )
        self._worded = [index for index, passage in enumerate(self.passages) if passage.has_words]

    @classmethod
    def from_text(cls, text: str, languages: tuple[str, str] = ("", ""), name: str = "The document") -> Self:
        """Without `languages`, those that the document states are neither checked nor changed."""
        return cls(text, languages, name)

    @property
    def segments(self) -> list[Content]:
        """What there is to translate."""
        return [self.passages[index].content for index in self._worded]

    @property
    def segment_lines(self) -> list[int]:
        return [self.passages[index].line for index in self._worded]

    @property
    def paragraphs(self) -> list[Paragraph]:
        passages = (self.passages[index] for index in self._worded)
        return [Paragraph(self.plain_text(passage), passage.line) for passage in passages]

    def plain_text(self, passage: DocumentPassage[Spelling]) -> str:
        """Without markup, and with the words that stay untranslated, such as inline code."""
        parts = [""]
        for item in passage.content:
            if isinstance(item, str):
                parts.append(item)
            elif isinstance(item, Atom) and item.is_word:
                parts.append(self._shown(passage, item))
            elif isinstance(item, Open) and item.is_script and parts[-1][-1:].isdigit():
                parts.append(" ")  # An exponent is no further digit.
        return "".join(parts)

    def _shown(self, passage: DocumentPassage[Spelling], atom: Atom) -> str:
        return without_tags(str(passage.spellings[atom]))

    @property
    def segment_notices(self) -> list[tuple[str, ...]]:
        """The document's own notices about each of `segments`, from the last filling."""
        return [self._notices.get(id(self.passages[index]), ()) for index in self._worded]

    @property
    def copied_segments(self) -> list[bool]:
        """For each of `segments`, whether the last filling had to keep the source."""
        return [id(self.passages[index]) in self._copied for index in self._worded]

    def filled(self, translations: Sequence[Content], remarks: Sequence[Remark] = ()) -> str:
        """The document with a translation, and perhaps a remark, for each of `segments`. Other passages are copied.

        The result is parsed again. A segment whose translation changes the structure keeps its source.
        """
        self._notices, self._copied = {}, set()
        self._remarks = {id(self.passages[index]): remark for index, remark in zip(self._worded, remarks, strict=False)}
        usable = {
            index: self._usable(translation, self.passages[index])
            for index, translation in zip(self._worded, translations, strict=True)
        }
        outline = self._outline(self.text)
        text = self._written_if_intact(usable, outline)
        if text is None:
            for index in self._blamed(usable, outline):
                usable[index] = self._copy_source(self.passages[index], CHANGES_STRUCTURE)
            text = self._written_if_intact(usable, outline)
        if text is None:
            raise UserError(
                f"{self.name} was not translated, as its structure would have changed."
                " Translate it in parts, or convert it to XLIFF."
            )
        return text

    def _written_if_intact(self, translations: Mapping[int, Content], outline: object) -> str | None:
        notices = dict(self._notices)
        contents = [translations.get(index, passage.content) for index, passage in enumerate(self.passages)]
        text = spliced(self.text, self._edits(contents))
        with suppress(UserError):
            if self._outline(text) == outline:
                return text
        self._notices = notices
        return None

    def _blamed(self, translations: Mapping[int, Content], outline: object) -> list[int]:
        """The passages whose translations change the structure, by bisection. With many, it finds only the first."""
        notices = self._notices
        accepted: dict[int, Content] = {}
        blamed, groups = [], [list(translations), []]  # If it fails without any translation, none is to blame.
        for _ in range(MAX_TRIALS):
            group = groups.pop()
            trial = accepted | {index: translations[index] for index in group}
            self._notices = {}
            if self._written_if_intact(trial, outline) is not None:
                accepted = trial
            elif len(group) > 1:
                groups += [group[len(group) // 2 :], group[: len(group) // 2]]
            elif group:
                blamed += group
            else:
                break
            if not groups:
                break
        self._notices = notices
        return blamed

    @abstractmethod
    def _parse(self) -> None:
        """Finds the passages, or refuses the text."""

    @abstractmethod
    def _edits(self, translations: list[Content]) -> Iterable[Edit]:
        """Given a translation for each passage. It may be called several times."""

    @abstractmethod
    def _outline(self, text: str) -> object:
        """What no translation may change, parsed afresh from `text`. It may refuse the text."""

    def _check_count(self, count: int, what: str) -> None:
        if count > self.max_parts:
            raise UserError(f"{self.name} has more than {self.max_parts:,} {what}. Split it into several files.")

    def _usable(self, translation: Content, passage: DocumentPassage[Spelling]) -> Content:
        _, translation, _ = trimmed(_NOT_TEXT.sub(" ", item) if isinstance(item, str) else item for item in translation)
        if not text_of(translation).strip():
            return self._copy_source(passage, "the model wrote nothing")
        if _marks(translation) != _marks(passage.content):
            return self._copy_source(passage, CHANGES_STRUCTURE)
        ordered = passage.in_order(translation)
        if ordered != translation:
            self._notify(passage, "codes that must keep their order were put back into it. Check their places")
        return ordered

    def _remark(self, passage: DocumentPassage[Spelling]) -> Remark | None:
        """For `_edits`, with the document's own notices so far. None if it is no segment, or none was given."""
        if (remark := self._remarks.get(id(passage))) is None:
            return None
        if id(passage) in self._copied:
            remark = Remark(0.0)
        own = self._notices.get(id(passage), ())
        return Remark(lowered(remark.confidence, map(DocumentNotice, own)), (*remark.notices, *own))

    def _copy_source(self, passage: DocumentPassage[Spelling], reason: str) -> Content:
        self._copied.add(id(passage))
        self._notify(passage, f"{reason}, so the source is copied")
        return passage.content

    def _notify(self, passage: DocumentPassage[Spelling], notice: str) -> None:
        """About one segment's translation."""
        self._notices[id(passage)] = (*self._notices.get(id(passage), ()), notice)

    def _warn(self, line: int, notice: str) -> None:
        """About the document, or a part of it that is no segment."""
        if self._warns:
            log.warning(f"{self.name}, line {line}: {notice}.")

    def _refusal(self, offset: int, reason: str) -> UserError:
        return UserError(f"{self.name}, line {self.lines.number_at(offset)}: {reason}.")

    def _check_languages(self, source: str, target: str, offset: int) -> None:
        """Of the languages that the document states, either may be empty."""
        stated = (source or self.languages[0], target or self.languages[1])
        claim = " and ".join(filter(None, (source and f"is in {source}", target and f"is to be put into {target}")))
        model = f"the model translates {self.languages[0]} into {self.languages[1]}"
        if surely_differ(stated, self.languages):
            cure = "Choose another model or direction (--from, --to), or correct that line"
            raise self._refusal(offset, f"the document {claim}, but {model}. {cure}")
        if other_variants(stated, self.languages):
            self._warn(self.lines.number_at(offset), f"the document {claim}, and {model}")

    @property
    def _target_tag(self) -> str:
        """The target language in BCP 47: `de` for `deu_Latn`. Empty if the model's name for it is no language."""
        language = Language.of(self.languages[1])
        if not language.is_recognised:
            return ""
        is_implied = language.script == Language(language.code).likely_script and language.code != "zh"
        code = "nb" if language.variety == "nb" else language.code
        return "-".join(filter(None, (code, None if is_implied else language.script, language.region)))


def without_tags(markup: str) -> str:
    return html.unescape(TAG.sub("", markup))


def _marks(content: Content) -> Counter[Mark]:
    return Counter(item for item in content if not isinstance(item, str))
