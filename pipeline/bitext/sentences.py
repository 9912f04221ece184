"""The sentences of a document and of its translation, with the paragraphs that they stand in."""

from collections.abc import Sequence

from model.errors import UserError
from model.text.segmenting import join_sentences, split_sentences
from model.text.tokenizer import normalize
from pipeline.documents.document import Paragraph
from pipeline.documents.kinds import DOCUMENTS
from pipeline.documents.stored_text import read_text
from pipeline.formats.identification import SHORTEST_JUDGED, likelier
from pipeline.sources.files import File

from .lexicon import words_of
from .scoring import Sentence

MAX_SENTENCES = 50_000  # Of one document. Aligning takes 5 to 50 kB for each.
WRAPPED_WIDTH = 100  # Characters, which few lines of wrapped text exceed.
_SUBTITLES = ("srt", "vtt")


def line_sentences(file: File, encoding: str | None) -> list[Sentence]:
    """Of a text with a sentence on each line. An empty line ends a paragraph."""
    blocks = _blocks(file, encoding)
    _check_count(sum(map(len, blocks)), file)
    return [Sentence(text, words_of(text), line, line == block[0].line) for block in blocks for text, line in block]


def paragraphs_of(file: File, format: str, encoding: str | None, language: str) -> list[Paragraph]:
    if format == "text":
        return _text_paragraphs(_blocks(file, encoding), language)
    if format in ("po", "xliff"):
        raise UserError(f"{file} holds both languages, and needs no aligning. Give it as a corpus's `path`.")
    text = read_text(file, DOCUMENTS[format].has_declarations, encoding).text
    # A translated page often still states the language of its original.
    languages = (language if format in _SUBTITLES else "", "")
    return DOCUMENTS[format](text, languages, str(file), warns=False).paragraphs


def sentences_of(paragraphs: Sequence[Paragraph], language: str, file: File) -> list[Sentence]:
    sentences: list[Sentence] = []
    for paragraph, line in paragraphs:
        texts = filter(None, map(str.strip, split_sentences(normalize(paragraph), language)))
        sentences += [Sentence(text, words_of(text), line, place == 0) for place, text in enumerate(texts)]
        _check_count(len(sentences), file)
    return sentences


def with_untranslated(own: list[Sentence], other: list[Sentence], languages: tuple[str, str]) -> list[Sentence]:
    """Marks those of its own sentences that are in the other side's language. `languages` has its own first.

    They are often no exact copy, as their cross-references and quotation marks have been translated.
    """
    copies = {sentence.text for sentence in other}
    known = frozenset[str]().union(*(sentence.words for sentence in other))

    def is_untranslated(sentence: Sentence) -> bool:
        if sentence.text in copies:
            return True
        is_doubtful = len(sentence.text) >= SHORTEST_JUDGED and len(sentence.words & known) > len(sentence.words) / 2
        return is_doubtful and likelier(sentence.text, languages) == languages[1] != languages[0]

    return [sentence._replace(is_untranslated=is_untranslated(sentence)) for sentence in own]


def _blocks(file: File, encoding: str | None) -> list[list[Paragraph]]:
    """The lines between empty ones."""
    blocks: list[list[Paragraph]] = [[]]
    content = read_text(file, False, encoding).text
    for number, line in enumerate(content.split("\n" if "\n" in content else "\r"), 1):
        if text := normalize(line):
            blocks[-1].append(Paragraph(text, number))
        elif blocks[-1]:
            blocks.append([])
    return list(filter(None, blocks))


def _text_paragraphs(blocks: list[list[Paragraph]], language: str) -> list[Paragraph]:
    """Each line is one, unless the text is wrapped: its lines are short, and most end within a sentence."""
    lines = [line for block in blocks for line in block]
    inner = [line.text for block in blocks for line in block[:-1]]
    is_narrow = sum(len(line.text) > WRAPPED_WIDTH for line in lines) <= len(lines) / 20
    if not is_narrow or sum(text[-1].isalnum() or text[-1] == "," for text in inner) <= len(inner) / 2:
        return lines
    return [Paragraph(join_sentences([line.text for line in block], language), block[0].line) for block in blocks]


def _check_count(sentences: int, file: File) -> None:
    if sentences > MAX_SENTENCES:
        raise UserError(f"{file} has more than {MAX_SENTENCES:,} sentences to align. Split it into chapters.")
