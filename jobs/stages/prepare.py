"""Prepare: corpora into Parquet shards and a tokenizer, through Ray Data."""

import hashlib
import logging
import os
import tempfile
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

from model.config import TINY, TWO_VOCABULARIES
from model.errors import NewerFormat, UserError
from model.text.directions import Direction, Directions
from model.text.tokenizer import Tokenizer
from pipeline.corpus import FLAWS, Corpus, Encoder, Flaw, Generated
from pipeline.encoder.embedding import unload
from pipeline.formats import reading
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.language_pairs import by_language_pair, own_spelling
from pipeline.prepare.passes import prepare_resuming
from pipeline.prepare.runner import ProgressCallback
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.work_folder import WORK
from pipeline.shards import MANIFEST, Manifest, PreparedData
from pipeline.sources.downloads import Fetcher
from pipeline.sources.locations import check_location
from pipeline.storage.folder import Outage
from pipeline.synthetic.grammar import SIZES, generate

from ..console import progress_bar
from ..interop.hub import pinned_revision
from ..ray.preparing import RayTaskRunner
from ..recipes.corpora import corpus_of, downloads_of, filters_of, named_entries
from ..recipes.defaults import SEVERAL_EMBEDDINGS, model_config, shaped_model
from ..recipes.loading import SYNTHETIC
from ..recipes.model_names import HUB
from ..recipes.schema import CorpusEntry, GeneratedEntry, Model, Recipe
from ..runs.folder import RunFolder
from ..runs.glossary import read_terms
from ..translating.outside_corpora import open_generation
from .cluster import Cluster
from .config import data_settings
from .encoder import check_encoder, encoder_of
from .finetuning import with_initial_model

log = logging.getLogger("raymt")


def _own_tokenizer(recipe: Recipe) -> Tokenizer | None:
    if (path := recipe.data.tokenizer) is None:
        return None
    if recipe.init_from or not recipe.data.shared_vocab:
        other = "init_from, whose tokenizer is kept" if recipe.init_from else "data.shared_vocab=false"
        raise UserError(f"data.tokenizer cannot be combined with {other}. Remove one of them.")
    try:
        return Tokenizer(Path(path).read_bytes(), path)
    except OSError as error:
        raise UserError(f"Cannot read data.tokenizer, {path}: {error.strerror}. Check the path.") from error


def _check_model(section: Model) -> None:
    """The rest of its shape will follow from the corpus, and suit what the recipe has set."""
    model_config(shaped_model(section, TINY.matrix_weights))


def _generated_direction(entry: GeneratedEntry, recipe: Recipe) -> Direction:
    """The one that its pairs teach."""
    directions = recipe.all_directions
    if not entry.languages and len(directions) == 1:
        return recipe.languages
    if entry.languages and (direction := own_spelling(entry.languages, directions, str(entry.model))) in directions:
        return direction
    raise UserError(
        f"Give the pairs that {entry.model} writes the `languages` of the direction that they are to teach."
        f" The recipe translates from {Directions(tuple(directions))}."
    )


def check_inputs(recipe: Recipe) -> None:
    """What can be refused at once, before anything is written or started."""
    data = recipe.data
    for entry in data.corpora:
        if entry.languages:
            own_spelling(entry.languages, recipe.all_directions, corpus_of(entry).name)
        if entry.path not in [SYNTHETIC + name for name in SIZES]:
            reading.check_exists(corpus_of(entry), downloads_of(recipe))
    for generated in (entry for entry in (*data.back_translation, *data.distillation) if entry.weight):
        _generated_direction(generated, recipe)
        if generated.text:
            check_location(generated.text, downloads_of(recipe))
        if isinstance(generated.model, str) and os.path.isabs(generated.model) and not os.path.isdir(generated.model):
            raise UserError(f"{generated.model} is not a model folder. A run leaves one in runs/NAME/model.")
    _own_tokenizer(recipe)
    check_encoder(recipe)
    read_terms(recipe)
    if len(recipe.all_directions) > 1 and not data.shared_vocab:
        raise UserError("Several directions share one vocabulary. Remove data.shared_vocab=false.")
    if recipe.model.tied_embeddings == "all" and not data.shared_vocab:
        raise UserError(TWO_VOCABULARIES)
    if recipe.train.piece_sharing and (recipe.model.tied_embeddings in ("target", "none") or not data.shared_vocab):
        raise UserError(SEVERAL_EMBEDDINGS)
    if not recipe.init_from:
        _check_model(recipe.model)


def inputs_of(
    recipe: Recipe,
    scratch: Path,
    progress: ProgressCallback | None = None,
    vocab_limit: int | None = None,
    pinned: dict[str, str] | None = None,
    works_offline: bool = False,
    encoder: Encoder | None = None,
) -> Inputs:
    """The demo's sentences are written into `scratch`, to be read like any other corpus.

    A command that may run on a cluster gives the `encoder`, so that its results are kept where all nodes reach them.
    """
    data = recipe.data
    encoder = encoder or encoder_of(recipe, None)

    def accepted(*own: Flaw) -> tuple[Flaw, ...]:
        return tuple(flaw for flaw in FLAWS if flaw in (*data.accept, *own))

    def on_disk(entry: CorpusEntry, name: str | None = None) -> Corpus:
        corpus = replace(corpus_of(entry, name), accept=accepted(*entry.accept), filters=filters_of(entry, recipe))
        if corpus.align or (corpus.filters.similarity and entry in data.train):
            corpus = replace(corpus, encoder=encoder)
        if not (corpus.path or "").startswith(SYNTHETIC):
            return corpus
        if not any(scratch.iterdir()):
            for part, pairs in generate().items():
                (scratch / f"{SYNTHETIC}{part}").write_bytes("".join(f"{a}\t{b}\n" for a, b in pairs).encode())
        return replace(corpus, path=f"{scratch}/{corpus.path}", format="tsv", header=False, columns=(1, 2))

    settings = data.model_dump(include={field.name for field in fields(PrepareConfig)})
    settings["accept"] = accepted()
    if not (data.vocab_size or data.tokenizer or recipe.init_from):
        settings["vocab_limit"] = vocab_limit
    fetcher = Fetcher(downloads_of(recipe), progress, pinned=pinned, works_offline=works_offline)
    has_own_languages = len(recipe.all_directions) > 1 or any(entry.languages for entry in data.corpora)
    directions = tuple(recipe.all_directions) if has_own_languages else ()

    def corpora(entry: CorpusEntry, name: str | None = None) -> list[Corpus]:
        corpus = on_disk(entry, name)
        return by_language_pair(corpus, directions, fetcher) if directions else [corpus]

    def held_out(entries: CorpusEntry | list[CorpusEntry]) -> Corpus | list[Corpus]:
        found = [each for entry in (entries if isinstance(entries, list) else [entries]) for each in corpora(entry)]
        return found if len(found) > 1 else found[0]

    trained = {name: entry for name, entry in named_entries(recipe).items() if isinstance(entry, CorpusEntry)}
    return Inputs(
        PrepareConfig(recipe.languages, **settings, directions=directions),
        fetcher,
        train=[corpus for name, entry in trained.items() for corpus in corpora(entry, name)],
        valid=held_out(data.valid) if data.valid else None,
        tests={name: held_out(entries) for name, entries in data.test.items()},
        tokenizer=_own_tokenizer(recipe),
        generated_only=any(entry.replace for entry in data.distillation if entry.weight),
    )


def downloading(progress: ProgressCallback) -> ProgressCallback:
    return lambda name, *bytes_: progress(f"Downloading {name}", *bytes_)


def _version_of(location: str) -> str:
    if location.startswith(HUB):
        return pinned_revision(location)
    from ..registry.registry import version_uri

    return version_uri(location)


def _pinned_version(run: RunFolder, location: str) -> str:
    """For one run, a registry alias or a hub name goes on meaning the version that it did first."""
    if location not in (versions := run.state["versions"]):
        run.remember(versions=versions | {location: _version_of(location)})
    return run.state["versions"][location]


def _pinned(entry: GeneratedEntry, run: RunFolder) -> GeneratedEntry:
    if not isinstance(entry.model, str) or not entry.model.startswith(("models:/", HUB)):
        return entry
    return entry.model_copy(update={"model": _pinned_version(run, entry.model)})


def _with_models(
    inputs: Inputs, run: RunFolder, recipe: Recipe, cluster: Cluster, stack: ExitStack, progress: ProgressCallback
) -> tuple[Inputs, dict[str, str]]:
    """Adds what other models bring: a tokenizer, and translations. Also returns the run's lineage."""
    inputs = with_initial_model(inputs, run, recipe)
    tokenizer = inputs.tokenizer
    if tokenizer and tokenizer.source is not tokenizer and len(recipe.all_directions) > 1:
        raise UserError("The model in init_from has a vocabulary for each side, so it can learn only one direction.")
    generated: list[Generated] = []
    known = run.state["lineage"] if recipe.init_from else {}
    lineage = {key: value for key, value in known.items() if ".init_from." in key}
    for name, entry in named_entries(recipe).items():
        if isinstance(entry, GeneratedEntry):
            entry = entry.model_copy(update={"languages": _generated_direction(entry, recipe)})
            generation = open_generation(name, _pinned(entry, run), inputs, stack, cluster.start, run.state["edition"])
            lineage |= generation.lineage(len(generated))
            generated.append(generation.corpus(progress))
    return replace(inputs, generated=[*generated, *inputs.generated]), lineage


def _tokenizer_digest(data: PreparedData) -> str:
    return hashlib.sha256(b"".join(data.tokenizer().files.values())).hexdigest()


def _stored_data(run: RunFolder) -> tuple[PreparedData | None, str | None]:
    """What has been prepared, and what is wrong with it."""
    data = None
    try:
        if (data := PreparedData.open(run.data_folder)) is None:
            return None, f"{run.data_folder / MANIFEST} is missing" if "data" in run.state else None
        digest = _tokenizer_digest(data)
        if run.state.get("tokenizer", digest) != digest:
            return data, f"The tokenizer in {data.folder} is damaged"
    except (Outage, NewerFormat):
        raise
    except UserError:
        return data, f"The {'tokenizer' if data else 'manifest'} in {run.data_folder} is damaged"
    return data, data.damage()


def has_whole_data(run: RunFolder) -> bool:
    data, damage = _stored_data(run)
    return bool(data) and not damage


def _fingerprint(run: RunFolder, inputs: Inputs, stamp: str) -> str | None:
    """None if nothing needs it yet. The tasks then work it out as they read."""
    known = run.state.get("data")
    if known and run.state.get("data_stamp") == stamp:
        return known
    if not (known or run.sibling or run.data_folder.exists(MANIFEST)):
        return None
    if known and known != inputs.fingerprint and known == inputs.whole_file_fingerprint():
        return known
    return inputs.fingerprint


def prepare_stage(run: RunFolder, recipe: Recipe, cluster: Cluster) -> None:
    with tempfile.TemporaryDirectory() as scratch, progress_bar() as bar, ExitStack() as stack:
        stack.callback(unload)  # A held-out set is aligned in this process.
        owner = run.sibling.parent if run.sibling else run
        inputs = inputs_of(
            recipe,
            Path(scratch),
            downloading(bar.update),
            run.state.get("vocab_limit"),
            run.downloads,
            works_offline="data" in run.state,  # The fingerprint then shows whether the copy is the run's.
            encoder=encoder_of(recipe, owner.out, partial(_pinned_version, owner)),
        )
        inputs, lineage = _with_models(inputs, run, recipe, cluster, stack, bar.update)
        stamp = inputs.stamp()
        fingerprint = _fingerprint(run, inputs, stamp)
        changed = run.state.get("data", fingerprint) != fingerprint
        if run.sibling and fingerprint and not changed:
            run.remember(shared_data=str(run.sibling.parent.data_folder / fingerprint[:16]))
        data, damage = _stored_data(run)
        if changed or (data and data.manifest.fingerprint != fingerprint):
            raise UserError(
                f"The corpora or the `data` settings have changed since {run.out} was prepared."
                " Choose another --out, or add --overwrite to start again."
            )
        facts = {"data_stamp": stamp, "data_settings": data_settings(recipe), "lineage": lineage}
        files = owner.files
        if data and not damage:
            log.info(f"The prepared data in {data.folder} is up to date.")
            run.remember_downloads(inputs.fetcher.versions)
            run.remember(**facts, data=fingerprint, tokenizer=_tokenizer_digest(data))
            if not files.others_in("data"):
                data.folder.delete(WORK)  # A kill may have come between the manifest and this.
            return
        if damage:
            log.warning(f"{damage}, so the data is prepared again. The checkpoints stay.")
        files.require_own("data")
        with run.timed("prepare"):
            data = prepare_resuming(inputs, run.data_folder, RayTaskRunner(cluster.start), bar.update, fingerprint)
            digest = _tokenizer_digest(data)
            if run.state.get("tokenizer", digest) != digest:
                raise UserError(
                    f"The vocabulary came out differently from the one that {run.out} was trained with, perhaps by"
                    " another version of SentencePiece. Restore the data folder, or add --overwrite to start again."
                )
            run.remember_downloads(inputs.fetcher.versions)
            run.remember(**facts, data=data.manifest.fingerprint, tokenizer=digest)
    log.info(f"{describe_drops(data.manifest)}, with a vocabulary of {data.manifest.vocab_size:,} pieces.")


def describe_drops(manifest: Manifest) -> str:
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in manifest.dropped.items()) or "none"
    mended = sum(each["mended"] for each in manifest.cleaning.values())
    mojibake = f"; mojibake mended: {mended:,}" if mended else ""
    return f"Kept {manifest.kept:,} of {manifest.read:,} pairs (dropped: {dropped}{mojibake})"
