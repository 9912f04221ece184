"""The rows of translated documents: a pair for each link, and a dropped row for each sentence without one."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from model.errors import UserError
from model.text.segmenting import join_sentences
from model.text.tokenizer import normalize
from pipeline.corpus import Corpus, Row
from pipeline.documents.document import Paragraph
from pipeline.formats.reading import document_formats
from pipeline.sources.files import File

from .aligning import align
from .encoded import encoded_links
from .keys import joined_by_key
from .lattice import Link
from .scoring import Bitext, Sentence
from .sentences import line_sentences, paragraphs_of, sentences_of, with_untranslated

GROUP_SENTENCES = 20_000  # Documents are aligned together until they have so many.
ENCODED_GROUP_SENTENCES = 1000  # The same with an encoder. A kill loses no more than a group.

Files = tuple[File, File]


def aligned_rows(pairs: Sequence[Files], corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    group: list[tuple[Files, Bitext]] = []
    sentences, most = 0, ENCODED_GROUP_SENTENCES if corpus.encoder else GROUP_SENTENCES
    for number, files in enumerate(pairs, 1):
        (sources, targets), dropped = _sentences(files, corpus, languages)
        yield from dropped
        marked = with_untranslated(sources, targets, languages), with_untranslated(targets, sources, languages[::-1])
        group.append((files, marked))
        sentences += max(len(sources), len(targets))
        if sentences >= most or number == len(pairs):
            bitexts = [bitext for _, bitext in group]
            found = encoded_links(bitexts, corpus.encoder, languages, corpus.name) if corpus.encoder else align(bitexts)
            for (own, bitext), links in zip(group, found, strict=True):
                is_keyed = document_formats(own, corpus) == ["json", "json"]
                yield from _rows(own, bitext, list(_within_keys(bitext, links)) if is_keyed else links, languages)
            group, sentences = [], 0


def _sentences(files: Files, corpus: Corpus, languages: tuple[str, str]) -> tuple[list[list[Sentence]], list[Row]]:
    """Of each side; and the keys of string files that only one has."""
    formats, keyed = document_formats(files, corpus), list[Row]()
    if corpus.align == "lines":
        if formats != ["text", "text"]:
            raise UserError(f"{files[0]} and {files[1]} are not both plain text. Give them `align: sentences`.")
        return [line_sentences(file, corpus.encoding) for file in files], []
    if formats == ["json", "json"]:
        keyed = list(map(_unless_blank, joined_by_key(files, corpus.encoding)))
        sides = [[Paragraph(row[:2][side], row.line) for row in keyed if not row.problem] for side in (0, 1)]
    else:
        sides = [paragraphs_of(files[side], formats[side], corpus.encoding, languages[side]) for side in (0, 1)]
    return list(map(sentences_of, sides, languages, files)), [row for row in keyed if row.problem]


def _unless_blank(row: Row) -> Row:
    """A string of control characters has no sentence, and each side needs a paragraph for each key."""
    return row if row.problem or all(map(normalize, row[:2])) else row._replace(problem="untranslated")


def _within_keys(bitext: Bitext, links: Sequence[Link]) -> Iterator[Link]:
    """A key's two strings translate each other. They stay whole, unless links pair all their sentences."""
    edges = ([*(at for at, each in enumerate(side) if each.starts_paragraph), len(side)] for side in bitext)
    starting = {link.sources.start: link for link in links}
    for source_edges, target_edges in zip(*map(pairwise, edges), strict=True):
        whole = Link(range(*source_edges), range(*target_edges), probability=1.0, score=0.0)
        own = [starting[at] for at in whole.sources if at in starting]
        sources, targets = [at for link in own for at in link.sources], [at for link in own for at in link.targets]
        yield from own if (sources, targets) == (list(whole.sources), list(whole.targets)) else [whole]


def _untranslated(sentences: Sequence[Sentence]) -> str | None:
    return "untranslated" if any(sentence.is_untranslated for sentence in sentences) else None


def _rows(files: Files, bitext: Bitext, links: Sequence[Link], languages: tuple[str, str]) -> Iterator[Row]:
    sources, targets = bitext
    names = list(map(str, files))

    def unlinked(source_places: slice, target_places: slice) -> Iterator[Row]:
        for each in sources[source_places]:
            yield Row(each.text, "", names[0], each.line, _untranslated([each]) or "unaligned")
        for each in targets[target_places]:
            yield Row("", each.text, names[1], each.line, _untranslated([each]) or "unaligned")

    row = column = 0
    for link in links:
        yield from unlinked(slice(row, link.sources.start), slice(column, link.targets.start))
        row, column = link.sources.stop, link.targets.stop
        sides = sources[link.sources.start : row], targets[link.targets.start : column]
        source, target = map(join_sentences, ([each.text for each in side] for side in sides), languages)
        yield Row(source, target, names[0], sides[0][0].line, _untranslated([*sides[0], *sides[1]]))
    yield from unlinked(slice(row, None), slice(column, None))
