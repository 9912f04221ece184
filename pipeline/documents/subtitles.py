"""SubRip and WebVTT: a sentence is translated whole, and divided among its cues again. Times never change."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, NamedTuple

import regex

from model.text.content import Content, Mark
from model.text.segmenting import join_sentences
from pipeline.documents.capitals import SentenceStarts
from pipeline.documents.cues import Cue, OffsetLine, blocks, cues
from pipeline.documents.dividing import divided
from pipeline.documents.document import Document
from pipeline.documents.passages import TAG, DocumentPassage, PassageBuilder, merged, text_of
from pipeline.documents.rolling import repeated_lines, without_timing
from pipeline.documents.splicing import Edit, Lines

MAX_PAUSE_SECONDS = 2.0
MAX_SENTENCE_CUES = 6  # Automatic captions have no full stops.
LINE_CHARACTERS = 42

_CODE = re.compile(rf"{TAG.pattern}|<[\d:.]+>|\{{\\[^{{}}]*+\}}")  # A tag, a time stamp, or {\an8}.
_LINE_END_REFERENCES = r"(?:&#0*+1[03];|&#[xX]0*+[aAdD];|&NewLine;)++"  # Written out, they would end the cue.
_WEBVTT_CODE = re.compile(rf"{_CODE.pattern}|{_LINE_END_REFERENCES}")
_SPEAKER = re.compile(r"\s*(?:[-–—](?![-\d])|>>+|&gt;&gt;)\s*")
# JOHN:, DR. LEE: or MAN 2 (on radio):. In a line of capitals, only one word is surely a name.
_LABEL = regex.compile(
    r"\s*+\p{Lu}[\p{Lu}.'’-]++(?:(?: \p{Lu}[\p{Lu}.'’-]*+){1,2}(?=.*\p{Ll}|:\s*$))?(?: #?\d++)?(?: ?\([^()]*+\))?:"
    r"(?:\s++|$|(?=\p{L}))"
)
_SOUND = re.compile(r"\[[^][]*]|\([^()]*\)|[♪♫].*|.*[♪♫]")
_SENTENCE_END = re.compile(r"[.!?…。！？؟।][\"'”’»)\]」]*$")
_LANGUAGE_HEADER = re.compile(r"(?:lang|language):\s*(\S+)\s*", re.IGNORECASE)
_SUBRIP_MARKUP = re.compile(r"<(?!\s*\d|=)(?=(?P<space>\s?))|\{(?=\\|\w:|$)|-->")
_SUBRIP_ESCAPES = {"<": "‹", "{": "(", "-->": "→"}  # SubRip has no real ones.


class _Turn(NamedTuple):
    """The lines of one speaker within one cue."""

    cue: Cue
    lines: list[OffsetLine]
    passage: DocumentPassage[str]
    is_new_speaker: bool

    @property
    def words(self) -> str:
        return text_of(self.passage.content)


class SubRipDocument(Document[str]):
    _is_webvtt: ClassVar[bool] = False

    def _parse(self) -> None:
        self._sentences: list[list[_Turn]] = []
        found = cues(self.lines, self._is_webvtt, self._refusal)
        self._repeats = repeated_lines(found)
        turns = [turn for cue in found for turn in self._turns(cue)]
        starts = SentenceStarts([(turn.words, bool(_SENTENCE_END.search(turn.words))) for turn in turns])
        for turn in turns:
            if self._sentences and _continues(self._sentences[-1], turn, starts):
                self._sentences[-1].append(turn)
            else:
                self._sentences.append([turn])
        self.passages = [self._joined(sentence) for sentence in self._sentences]

    def _turns(self, cue: Cue) -> Iterator[_Turn]:
        groups: list[list[OffsetLine]] = []
        after_sound = False
        for offset, text in cue.lines:
            if (offset, text) in self._repeats:
                continue
            is_sound = bool(_SOUND.fullmatch(_CODE.sub("", text).strip()))
            is_adjacent = groups and self.lines.number_at(offset) == self.lines.number_at(groups[-1][-1][0]) + 1
            if not is_adjacent or self._repeats or is_sound or after_sound or _begins_speaker(text):
                groups.append([])
            groups[-1].append((offset, text))
            after_sound = is_sound
        for lines in groups:
            text = self._space.join(text.strip() for _, text in lines)
            yield _Turn(cue, lines, self._passage(text, lines[0][0]), _begins_speaker(text))

    @property
    def _space(self) -> str:
        """What stands between the words of the source language."""
        return join_sentences(["", ""], self.languages[0])

    def _passage(self, text: str, offset: int) -> DocumentPassage[str]:
        builder, position = PassageBuilder[str](), 0
        is_at_start = True
        for code in [*(_WEBVTT_CODE if self._is_webvtt else _CODE).finditer(text), None]:
            words = text[position : code.start() if code else None]
            for pattern in (_SPEAKER, _LABEL) if is_at_start else ():
                if speaker := pattern.match(words):
                    builder.atom(speaker[0], is_word=False)
                    words = words[speaker.end() :]
            is_at_start = is_at_start and not words.strip()
            builder.text(html.unescape(words) if self._is_webvtt else words)
            if code and code["name"]:
                builder.tag(code[0], code)
            elif code and code[0].startswith("&"):
                builder.line_break(code[0])
            elif code:
                builder.atom(code[0], is_word=False)
                builder.keep_in_order()
            position = code.end() if code else position
        return builder.build(self.lines.number_at(offset))

    def _joined(self, sentence: list[_Turn]) -> DocumentPassage[str]:
        """The turns' contents as one, with keys that are unique among them all."""
        if len(sentence) == 1:
            return replace(sentence[0].passage, before=(), after=())
        items: list[str | Mark] = []
        spellings: dict[Mark, str] = {}
        for index, turn in enumerate(sentence):
            old = turn.passage.spellings
            keyed = {mark: replace(mark, key=mark.key * MAX_SENTENCE_CUES + index) for mark in old}
            items += [self._space, *(item if isinstance(item, str) else keyed[item] for item in turn.passage.content)]
            spellings |= {keyed[mark]: spelling for mark, spelling in old.items()}
        return DocumentPassage(merged(items[1:]), (), (), sentence[0].passage.line, spellings, (), frozenset())

    def _edits(self, translations: list[Content]) -> Iterator[Edit]:
        written = {}
        for edit in self._turn_edits(translations):
            written[edit.start] = edit.text
            yield edit
        for (offset, text), (first_offset, first_text) in self._repeats.items():
            if translation := written.get(first_offset):
                yield Edit(
                    offset, offset + len(text), translation if text == first_text else without_timing(translation)
                )

    def _outline(self, text: str) -> object:
        return [(cue.start, cue.end, bool(cue.lines)) for cue in cues(Lines(text), self._is_webvtt, self._refusal)]

    def _turn_edits(self, translations: list[Content]) -> Iterator[Edit]:
        for sentence, passage, translation in zip(self._sentences, self.passages, translations, strict=True):
            if translation == passage.content:
                continue
            one_line = tuple(
                re.sub(r"[^\S\xa0]+", " ", item) if isinstance(item, str) else item for item in translation
            )
            parts = divided(one_line, [len(turn.words) for turn in sentence], closes_elements=True)
            parts += parts[-1:] * (len(sentence) - len(parts))  # With fewer words than cues, the last stays on screen.
            for turn, part in zip(sentence, parts, strict=True):
                lines = divided(part, [1] * (1 if self._repeats else _line_count(turn, part)), closes_elements=False)
                text = self.lines.ending.join(passage.written(line, self._escaped) for line in lines)
                before = replace(turn.passage, after=()).written((), self._escaped)
                after = replace(turn.passage, before=()).written((), self._escaped)
                (start, _), (last_start, last) = turn.lines[0], turn.lines[-1]
                yield Edit(start, last_start + len(last), before + text + after)

    def _escaped(self, text: str) -> str:
        last_closing = text.rfind(">")

        def replaced(found: re.Match[str]) -> str:
            is_less_than = found["space"] and found.start() > last_closing
            return found[0] if is_less_than else _SUBRIP_ESCAPES[found[0]]

        return _SUBRIP_MARKUP.sub(replaced, text)


class WebVttDocument(SubRipDocument):
    _is_webvtt = True

    def _parse(self) -> None:
        if not re.match(r"WEBVTT(\s|$)", self.text):
            raise self._refusal(0, "WebVTT begins with the line WEBVTT. Add it, or give --format srt")
        self._header_edits = []
        for offset, line in next(blocks(self.lines)):
            if stated := _LANGUAGE_HEADER.fullmatch(line):
                self._check_languages(stated[1], "", offset)
                tag = self._target_tag or stated[1]
                self._header_edits.append(Edit(offset + stated.start(1), offset + stated.end(1), tag))
        super()._parse()

    def _edits(self, translations: list[Content]) -> Iterator[Edit]:
        yield from self._header_edits
        yield from super()._edits(translations)

    def _escaped(self, text: str) -> str:
        return html.escape(text, quote=False).replace("\n", "&#10;").replace("\r", "&#13;")


def _begins_speaker(line: str) -> bool:
    words = _CODE.sub("", line)
    return bool(_SPEAKER.match(words) or _LABEL.match(words) or re.match(r"\s*<v[ .]", line))


def _continues(sentence: list[_Turn], turn: _Turn, starts: SentenceStarts) -> bool:
    last = sentence[-1]
    if turn.is_new_speaker or turn.cue is last.cue or len(sentence) == MAX_SENTENCE_CUES:
        return False
    if not last.cue.start <= turn.cue.start <= last.cue.end + MAX_PAUSE_SECONDS:
        return False
    for each in (last, turn):  # A time stamp or an unpaired tag must stay in its own cue.
        if each.passage.ordered or each.passage.padded or not each.passage.has_words or _SOUND.fullmatch(each.words):
            return False
    if _SENTENCE_END.search(last.words):
        return last.words.endswith(("...", "…")) and turn.words[0].islower()
    return last.words.endswith((",", ";")) or not starts.begins_sentence(turn.words)


def _line_count(turn: _Turn, part: Content) -> int:
    """As many as the source has. A cue's only line becomes two if translating made it too long."""
    has_grown = len(turn.words) <= LINE_CHARACTERS < len(text_of(part))
    return 2 if has_grown and len(turn.cue.lines) == 1 else len(turn.lines)
