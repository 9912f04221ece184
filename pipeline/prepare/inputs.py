"""What is to be prepared, and two ways to tell whether it has changed."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property

from model.text.tokenizer import Tokenizer
from pipeline.corpus import FLAWS, Corpus, Filters, Flaw, Generated
from pipeline.formats import reading
from pipeline.formats.pairing import Part
from pipeline.rows import read_rows
from pipeline.shards import Texts
from pipeline.sources.downloads import Fetcher
from pipeline.sources.files import stamp_of
from pipeline.sources.locations import outer_files, split_member
from pipeline.storage.uploads import is_uploaded

from . import held_out
from .diagnostics import flaws_of, refuse_unaccepted, sampled
from .settings import ALWAYS_FINGERPRINTED, PrepareConfig, significant
from .survey import digest_of, spans_of, survey
from .training_sources import TrainingSources


def listed(corpora: Corpus | Sequence[Corpus] | None) -> Sequence[Corpus]:
    """A held-out set has a corpus for each pair of languages."""
    return [corpora] if isinstance(corpora, Corpus) else corpora or []


@dataclass(frozen=True)
class Inputs:
    config: PrepareConfig
    fetcher: Fetcher
    train: Sequence[Corpus]
    valid: Corpus | Sequence[Corpus] | None = None
    tests: Mapping[str, Corpus | Sequence[Corpus]] = field(default_factory=dict)
    tokenizer: Tokenizer | None = None  # The user's own, or that of the model to start from.
    generated: Sequence[Generated] = ()
    generated_only: bool = False  # `train` then only supplies the validation set, if that is to be split off.
    trained_on: TrainingSources | None = None  # By the model to start from. None of it is split off.
    is_listed: bool = False  # Every pair is also written as text: see `listing`.

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the prepared data would. Reads every corpus, and fetches whatever is remote."""
        return self.fingerprint_given({})

    def fingerprint_given(self, digests: Mapping[str, str]) -> str:
        """Files whose digest is given, by address, are not read."""
        known = dict(digests)

        def of(corpus: Corpus) -> str:
            for file in (file for part in self.parts(corpus) for file in part):
                if file.address not in known:
                    known[file.address] = digest_of([survey(span) for span in spans_of(file, stamp_of(file).size)])
            return reading.fingerprint_of(self.parts(corpus), corpus, self.languages_of(corpus), known)

        return self._digest(of)

    def whole_file_fingerprint(self) -> str:
        """With each file hashed in one piece, as some stored manifests have it. Only files of several spans differ."""
        return self._digest(lambda corpus: reading.fingerprint(corpus, self.languages_of(corpus), self.fetcher))

    def stamp(self) -> str:
        """Changes when the fingerprint might have. Reads no corpus but a job's, and fetches none with a checksum."""

        def of(corpus: Corpus) -> str:
            locations = filter(None, (corpus.path, corpus.source, corpus.target))
            stamps = [list(self._stamps(location, bool(corpus.align))) for location in locations]
            options = corpus.format, corpus.columns, corpus.header, corpus.encoding
            return json.dumps([stamps, options, *filter(None, [corpus.languages, corpus.align])])

        return self._digest(of)

    @property
    def all_corpora(self) -> list[Corpus]:
        return [*self.train, *(each for sets in (self.valid, *self.tests.values()) for each in listed(sets))]

    def languages_of(self, corpus: Corpus | Generated) -> tuple[str, str]:
        return corpus.languages or self.config.languages

    def accepted_by(self, corpus: Corpus) -> tuple[Flaw, ...]:
        return tuple(flaw for flaw in FLAWS if flaw in (*self.config.accept, *corpus.accept))

    def parts(self, corpus: Corpus) -> list[Part]:
        if corpus not in self._parts:
            self._parts[corpus] = reading.parts_of(corpus, self.languages_of(corpus), self.fetcher)
        return self._parts[corpus]

    def texts(self, corpus: Corpus) -> Texts:
        """Of a validation or test set."""
        languages = self.languages_of(corpus)
        rows = list(read_rows(corpus, languages, self.fetcher))
        texts = held_out.collect(rows, corpus.name)
        if (accepted := self.accepted_by(corpus)) != FLAWS:
            pairs = [row for row in rows if not row.problem]
            for kind, text in flaws_of([pairs[place] for place in sampled(len(pairs))], languages).items():
                refuse_unaccepted(kind, f"The corpus {corpus.name} {text}", accepted)
        return texts

    @cached_property
    def _parts(self) -> dict[Corpus, list[Part]]:
        return {}

    def _stamps(self, location: str, with_pages: bool) -> Iterator[object]:
        outer, member = split_member(location)
        yield member
        download = self.fetcher.downloads.get(outer)
        if download and (download.sha256 or download.md5):
            yield outer, download.sha256, download.md5
        else:
            for file in outer_files(outer, self.fetcher, with_pages):  # Ray dates a job's files anew with each upload.
                yield (file.location, file.digest()) if is_uploaded(file.address) else (file.location, *stamp_of(file))

    def _digest(self, of: Callable[[Corpus], str]) -> str:
        def of_set(corpora: Corpus | Sequence[Corpus]) -> object:
            return of(corpora) if isinstance(corpora, Corpus) else list(map(of, corpora))

        described = {
            "config": significant(self.config, ALWAYS_FINGERPRINTED),
            "train": [(corpus.name, of(corpus)) for corpus in self.train],
            "valid": self.valid and of_set(self.valid),
            "tests": {name: of_set(corpora) for name, corpora in self.tests.items()},
            "tokenizer": self.tokenizer
            and [hashlib.sha256(file).hexdigest() for file in self.tokenizer.files.values()],
            "generated": [(each.name, each.fingerprint, each.tag) for each in self.generated],
            "generated_only": self.generated_only,
        }
        if any(self.accepted_by(corpus) != self.config.accept for corpus in self.all_corpora):
            described["accept"] = list(map(self.accepted_by, self.all_corpora))
        if any(corpus.filters != Filters() or corpus.keep for corpus in self.train):
            described["filters"] = [
                (significant(corpus.filters, ()), corpus.keep and astuple(corpus.keep)) for corpus in self.train
            ]
        if self.trained_on:
            described["trained_on"] = hashlib.sha256(self.trained_on.serialized()).hexdigest()
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()
