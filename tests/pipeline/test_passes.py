"""The passes together: several rounds of shuffling, stopping and going on, and plans for a billion pairs."""

import gzip
import os
import pickle
import random
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from small_corpora import digest, grammar_pairs, inputs_for

from benchmarks.prepare_plan import planned
from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.formats import reading
from pipeline.prepare import chunks, intake, shuffle, survey
from pipeline.prepare import passes as preparation
from pipeline.prepare.passes import prepare, prepare_resuming
from pipeline.prepare.runner import TaskRunner, map_in_process
from pipeline.sources.files import File
from pipeline.storage.folder import Folder

DISTINCT = grammar_pairs(900)
PAIRS = [*random.Random(0).choices(DISTINCT, k=1497), ("", "Leer."), ("Same.", "same."), ("Yes.", "ja " * 40)]


@pytest.fixture(autouse=True)
def many_tasks(request, monkeypatch):
    if "billion" not in request.node.name:
        monkeypatch.setattr(chunks, "CHUNK_ROWS", 120)
        monkeypatch.setattr(preparation, "SHARD_ROWS", 60)
        monkeypatch.setattr(shuffle, "FAN_OUT", 3)
        monkeypatch.setattr(intake, "SMALL_BYTES", 0)


class Counting(TaskRunner):
    """Stops before its task number `stop_at`."""

    def __init__(self, stop_at=None, unseen=()):
        super().__init__(self._map)
        self.stop_at, self.tasks, self._unseen = stop_at, 0, unseen

    def _map(self, function, items):
        for index, item in enumerate(items):
            if self.tasks == self.stop_at:
                raise KeyboardInterrupt
            self.tasks += 1
            yield index, function(item)

    def unseen(self, paths):
        return set(paths) & set(self._unseen)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def stopped(inputs, out, stop_at):
    with pytest.raises(KeyboardInterrupt):
        prepare_resuming(inputs, Folder.at(out), Counting(stop_at))


def test_three_rounds_give_the_shards_of_two_passes(tmp_path):
    inputs = inputs_for(tmp_path, {"a": PAIRS[:1000], "b": PAIRS[1000:]}, valid=DISTINCT[:20])
    data = prepare(inputs, Folder.at(tmp_path / "data"), map_in_process)
    assert len(shuffle.Partitioning.of(1500, 1, 60).widths) == 3 and data.manifest.fingerprint == inputs.fingerprint

    # Recorded from the algorithm of 07ca2e7, which made two passes, a row at a time.
    shards = [pq.read_table(path).to_pydict() for path in sorted((tmp_path / "data/train").iterdir())]
    assert len(shards) == 25 and digest(shards) == "30d5680787ed77e6"
    assert digest(data.tokenizer().vocabulary()) == "a418de25bf69129a"
    assert data.manifest.dropped == {"empty": 1, "copy": 1, "duplicate": 772, "leak": 18, "length_ratio": 1}


def test_stopped_anywhere_it_repeats_no_finished_task_and_gives_the_same_files(tmp_path):
    inputs = inputs_for(tmp_path, PAIRS, valid=None, valid_pairs=20)
    prepare_resuming(inputs, Folder.at(tmp_path / "calm"), calm := Counting())
    assert calm.tasks > 50
    for stop_at in range(0, calm.tasks, 11):
        stopped(inputs, out := tmp_path / str(stop_at), stop_at)
        assert not (out / "manifest.json").exists()
        prepare_resuming(inputs, Folder.at(out), again := Counting())
        assert again.tasks == calm.tasks - stop_at
        assert contents(out) == contents(tmp_path / "calm")


@pytest.mark.parametrize(
    ("victim", "harm"),
    [
        *(("work/shuffle2/*", harm) for harm in ("flip", "cut", "remove")),
        ("work/clean-done/3", "flip"),
        ("train/00000.parquet", "cut"),
    ],
)
def test_damaged_work_is_done_again(tmp_path, victim, harm):
    inputs = inputs_for(tmp_path, PAIRS)
    prepare_resuming(inputs, Folder.at(tmp_path / "calm"), calm := Counting())
    stopped(inputs, tmp_path / "out", calm.tasks - 3)
    for path in (tmp_path / "out").glob(victim):
        content = bytearray(path.read_bytes())
        content[100] ^= 1
        path.write_bytes(content if harm == "flip" else content[:5])
        if harm == "remove":
            path.unlink()
    prepare_resuming(inputs, Folder.at(tmp_path / "out"), Counting())
    assert contents(tmp_path / "out") == contents(tmp_path / "calm")


def test_work_on_a_corpus_that_has_since_changed_is_not_used(tmp_path):
    stopped(inputs_for(tmp_path, PAIRS), tmp_path / "out", 30)
    inputs = inputs_for(tmp_path, PAIRS[::-1])  # Of the same size.
    prepare_resuming(inputs, Folder.at(tmp_path / "out"), Counting())
    prepare_resuming(inputs, Folder.at(tmp_path / "calm"), Counting())
    assert contents(tmp_path / "out") == contents(tmp_path / "calm")


def test_a_corpus_that_changes_while_it_is_read_is_refused(tmp_path):
    inputs = inputs_for(tmp_path, PAIRS)

    def progress(label, done, total):
        if (label, done) == ("Cleaning", 2):
            inputs_for(tmp_path, [(source.upper(), target) for source, target in PAIRS])

    with pytest.raises(UserError, match="changed while it was being read"):
        prepare_resuming(inputs, Folder.at(tmp_path / "out"), Counting(), progress)


def test_the_stamp_reads_no_corpus_and_notices_an_edit_that_keeps_size_and_date(tmp_path, monkeypatch):
    inputs, path = inputs_for(tmp_path, PAIRS), tmp_path / "train.de"
    monkeypatch.setattr(File, "stored", lambda file: pytest.fail(f"{file} was read"))
    before, status = inputs.stamp(), path.stat()
    assert inputs.stamp() == before
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # Until the file system's clock has ticked.
        path.write_bytes(path.read_bytes()[::-1])
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert inputs.stamp() != before


def test_a_file_of_several_spans_has_one_fingerprint_on_the_driver_and_in_tasks(tmp_path, monkeypatch):
    in_one_span = inputs_for(tmp_path, PAIRS).fingerprint
    monkeypatch.setattr(survey, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(survey, "SPAN_BYTES", 8192)
    inputs = inputs_for(tmp_path, PAIRS)
    data = prepare(inputs, Folder.at(tmp_path / "data"), map_in_process)
    assert data.manifest.fingerprint == inputs.fingerprint != in_one_span == inputs.whole_file_fingerprint()


def test_many_compressed_files_and_copied_ones_give_the_same_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "TASK_BYTES", 4000)
    inputs = inputs_for(tmp_path, PAIRS)
    for number in range(10):
        for side, language in enumerate(("en", "de")):
            text = "".join(f"{pair[side]}\n" for pair in PAIRS[150 * number : 150 * (number + 1)])
            (tmp_path / f"part{number}.{language}.gz").write_bytes(gzip.compress(text.encode()))
    packed = replace(inputs, train=[Corpus("train", path=f"{tmp_path}/part*")])
    prepare_resuming(inputs, Folder.at(tmp_path / "plain"), Counting())
    prepare_resuming(packed, Folder.at(tmp_path / "packed"), Counting())

    def progress(label, done, total):  # From here on, tasks have only the copies.
        if label == "Checking" and not done:
            monkeypatch.setattr(File, "_open_stored", only_copies)

    def only_copies(file, open_stored=File._open_stored):
        assert "/train." not in file.address
        return open_stored(file)

    monkeypatch.setattr(reading, "format_of", lambda *_: "text")  # The driver asks these two.
    monkeypatch.setattr(intake, "is_quoted_column", lambda *_: False)
    unseen = [str(tmp_path / "train.en"), str(tmp_path / "train.de")]
    prepare_resuming(inputs, Folder.at(tmp_path / "copied"), Counting(unseen=unseen), progress)
    assert contents(tmp_path / "packed/train") == contents(tmp_path / "plain/train")
    assert contents(tmp_path / "copied") == contents(tmp_path / "plain")


@pytest.mark.parametrize(("target", "dropped", "notices"), [("deu_Latn", {"wrong_language": 1}, 0), ("hi-Latn", {}, 1)])
def test_the_language_check_works_in_any_spelling_or_says_that_it_cannot(tmp_path, target, dropped, notices):
    french = ("The weather is very nice in the mountains today.", "Il fait très beau dans les montagnes aujourd'hui.")
    inputs = inputs_for(tmp_path, [*DISTINCT[:50], french], check_language=True)
    inputs = replace(inputs, config=replace(inputs.config, languages=("eng_Latn", target)))
    manifest = prepare(inputs, Folder.at(tmp_path / "data"), map_in_process).manifest
    assert manifest.dropped == dropped
    assert sum("check_language" in warning for warning in manifest.warnings) == notices


def test_no_task_of_a_billion_pairs_is_larger_than_those_of_ten_million():
    small, large = planned(10**7), planned(10**9)
    assert len(large["tokenize"]) == 100 * len(small["tokenize"]) == 5000
    for plan, pairs in ((small, 10**7), (large, 10**9)):
        assert all(span.stop - span.start <= 2**30 for [span] in plan.pop("survey"))
        assert len(plan.pop("vocabulary")[0]) < 1500  # Of which it reads what fills its sample.
        for tasks in plan.values():
            rows = [sum(stretch.rows for stretch in task) for task in tasks]
            assert sum(rows) == pairs and max(rows) <= 201_000
            assert max(map(len, tasks)) <= 64 and max(len(pickle.dumps(task)) for task in tasks) < 5000
    assert sum(len(task) for tasks in large.values() for task in tasks) < 300_000  # Not 5000².
