"""Tables, memories and folders that name their languages, and the advice for those that do not."""

import gzip
import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

EN = ["The ferry waits for the morning tide.", "Her brother repairs old clocks in his garden shed."]
DE = ["Die Fähre wartet auf die Morgenflut.", "Ihr Bruder repariert in seinem Schuppen alte Uhren."]
FR = ["Le bateau attend la marée du matin.", "Son frère répare de vieilles horloges dans sa cabane."]
PAIRS = list(zip(EN, DE, strict=True))
BACKWARDS = list(zip(DE, EN, strict=True))


def table(*rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def lines(sentences):
    return "".join(f"{sentence}\n" for sentence in sentences)


def tmx(*units):
    variants = ("".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in u.items()) for u in units)
    return "<tmx><body>" + "".join(f"<tu>{each}</tu>" for each in variants) + "</body></tmx>"


def pairs_at(location, languages=("en", "de"), **options):
    rows = read_rows(Corpus("a", path=str(location), **options), languages, Fetcher({}))
    return [row.problem or row[:2] for row in rows]


@pytest.fixture
def read(tmp_path):
    """One file, or a folder of several."""

    def read(files, languages=("en", "de"), **options):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content, encoding="utf-8")
        return pairs_at(tmp_path / next(iter(files)) if len(files) == 1 else tmp_path, languages, **options)

    return read


@pytest.fixture
def refusal(read):
    def refusal(*arguments, **options):
        with pytest.raises(UserError) as error:
            read(*arguments, **options)
        return str(error.value)

    return refusal


BOTH_WAYS = [("de", "en", DE[0], EN[0]), ("en-GB", "deu", EN[1], DE[1]), ("en", "fr", EN[0], FR[0])]
TAGGED = ("source_language", "target_language", "source", "target")


@pytest.mark.parametrize(
    "content",
    [
        table(TAGGED, *BOTH_WAYS),
        table(("lp", "src", "ref"), *((f"{a}-{b}", source, target) for a, b, source, target in BOTH_WAYS)),
        table(*BOTH_WAYS),
        table(*((a, source, b, target) for a, b, source, target in BOTH_WAYS)),
    ],
    ids=["two columns", "one column", "no header", "interleaved"],
)
def test_each_row_runs_as_it_says(read, content):
    assert read({"a.txt": content}) == [*PAIRS, "untranslated"]
    assert read({"a.txt": content}, ("German", "eng")) == [*BACKWARDS, "untranslated"]
    with pytest.raises(UserError, match="no row between en and ja, only de to en"):
        read({"a.txt": content}, ("en", "ja"))


def test_a_parquet_row_runs_as_it_says(tmp_path):
    pq.write_table(pa.Table.from_pylist([dict(zip(TAGGED, row, strict=True)) for row in BOTH_WAYS]), tmp_path / "a")
    assert pairs_at(tmp_path / "a") == [*PAIRS, "untranslated"]


def test_columns_overrule_a_rows_direction_only_if_that_is_accepted(read):
    files = {"a.tsv": table(TAGGED, *BOTH_WAYS[:2])}
    with pytest.raises(UserError, match=r"name different directions.*accept: \[swapped\]"):
        read(files, columns=(3, 4))
    assert read(files, columns=(3, 4), accept=("swapped",)) == [BACKWARDS[0], PAIRS[1]]


def test_tags_that_name_no_language_turn_nothing(read):
    assert read({"a.tsv": table(TAGGED, ("auto", "", *PAIRS[0]), ("1", "2", *PAIRS[1]))}) == PAIRS
    assert read({"a.tsv": table(TAGGED, *BOTH_WAYS[:1])}, ("src", "tgt")) == BACKWARDS[:1]


def test_a_tatoeba_test_set_gives_the_wanted_script(read, caplog):
    rows = [("eng", "yue_Hant", "Sit here.", "坐呢度。"), ("eng", "cmn_Hans", "Sit here.", "坐这里。")]
    files = {"test.txt": table(*rows, ("eng", "cmn_Hant", "Sit here.", "坐這裡。"))}
    assert read(files, ("zh-TW", "en")) == ["untranslated", "untranslated", ("坐這裡。", "Sit here.")]
    assert not caplog.text
    assert len(read(files, ("en", "zh"))) == 3 and "cmn_Hans and cmn_Hant" in caplog.text
    assert read({"test.txt": table(("deu", "eng", DE[0], EN[0]))}) == PAIRS[:1]


@pytest.mark.parametrize(
    ("header", "languages", "expected"),
    [
        (("source", "reference"), ("en", "de"), PAIRS),
        (("English", "Translation"), ("en", "de"), PAIRS),
        (("English", "Translation"), ("de", "en"), BACKWARDS),
        (("src", "de"), ("en", "de"), PAIRS),
        (("Source (en)", "Target (de)"), ("de", "en"), BACKWARDS),
        (("en", "ibo"), ("en", "ig"), PAIRS),
        (("sentence_eng_Latn", "sentence_lao_Laoo"), ("lo", "en"), BACKWARDS),
        (("English (US)", "Portuguese (Brazil)"), ("en", "pt-BR"), PAIRS),
        (("so", "to"), ("en", "de"), [("so", "to"), *PAIRS]),
        (("en", "in"), ("es", "en"), [("en", "in"), *PAIRS]),
    ],
)
def test_a_header_is_no_pair_and_a_pair_no_header(read, header, languages, expected):
    assert read({"a.tsv": table(header, *PAIRS)}, languages) == expected


def test_a_reference_gives_way_to_a_target(read):
    assert read({"a.tsv": table(("source", "reference", "target"), (EN[0], "A-17", DE[0]))}) == PAIRS[:1]


@pytest.mark.parametrize(
    ("header", "languages"),
    [
        (("English", "Portuguese (Portugal)"), ("en", "pt-BR")),
        (("en", "ibo"), ("en", "de")),
        (("Source (en)", "Target (fr)"), ("en", "de")),
    ],
)
def test_a_column_of_another_language_or_region_is_refused(refusal, header, languages):
    message = refusal({"a.tsv": table(header, *PAIRS)}, languages)
    assert header[1] in message and "{path:" not in message


def test_of_two_scripts_in_a_table_the_usual_one_is_read_with_a_notice(read, caplog):
    files = {"a.tsv": table(("eng_Latn", "zho_Hant", "zho_Hans"), ("Door", "門", "门"))}
    assert read(files, ("en", "zh-TW")) == [("Door", "門")] and not caplog.text
    assert read(files, ("en", "zh")) == [("Door", "门")]
    assert "zho_Hans as zh, and not zho_Hant" in caplog.text


def test_a_memory_is_read_by_script_and_region(read, caplog):
    assert read({"a.tmx": tmx({"en-GB": EN[0], "de-AT": DE[0]})}, ("eng_Latn", "deu_Latn")) == PAIRS[:1]
    files = {"a.tmx": tmx({"en": "Door", "zh-CN": "门", "zh-TW": "門"}, {"en": "Horse", "zh-CN": "马"})}
    assert read(files, ("en", "zh-Hant")) == [("Door", "門"), "untranslated"] and not caplog.text
    assert read(files, ("en", "zh")) == [("Door", "门"), ("Horse", "马")] and "zh-CN and zh-TW" in caplog.text
    read({"a.tmx": tmx({"en": "Juice", "pt-BR": "Suco"}, {"en": "Juice", "pt-PT": "Sumo"})}, ("en", "pt"))
    assert "pt-BR and pt-PT" in caplog.text


def test_text_outside_a_seg_is_refused(read, refusal):
    unit = '<tmx><tu>\n<tuv xml:lang="en"><seg>Door</seg></tuv>\n<tuv xml:lang="de">{}</tuv></tu></tmx>'
    assert "a.tmx, line 3: a <tuv> has text but no <seg>" in refusal({"a.tmx": unit.format("Tür")})
    assert read({"a.tmx": unit.format("<note>To do</note>")}) == ["untranslated"]


def test_a_flores_folder_gives_two_of_its_languages(read, refusal):
    files = {"deu_Latn.dev": lines(DE), "eng_Latn.dev": lines(EN), "fra_Latn.dev": lines(FR)}
    assert read(files) == PAIRS
    assert "{source:" not in refusal(files, ("en", "it"))


def test_an_opus_archive_is_read_under_any_spelling(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("Books.de-en.xml", "<cesAlign/>")
        archive.writestr("Books.de-en.de", lines(DE))
        archive.writestr("Books.de-en.en", lines(EN))
    assert pairs_at(tmp_path / "a.zip", ("en-US", "de-DE")) == pairs_at(tmp_path / "a.zip", ("eng", "German")) == PAIRS


def test_a_tatoeba_release_runs_as_its_folder_says(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name, text in {"src": lines(DE), "trg": lines(EN), "id": "Books\tdeu\teng\n" * 2}.items():
            content = gzip.compress(text.encode())
            info = tarfile.TarInfo(f"data/release/deu-eng/train.{name}.gz")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    location = f"{tmp_path}/a.tar::*train*"
    assert pairs_at(location, ("eng", "deu")) == PAIRS and pairs_at(location, ("de", "en")) == BACKWARDS
    with pytest.raises(UserError, match=r"no files pair up as en and fr[^{]*$"):
        pairs_at(location, ("en", "fr"))


def test_a_tatoeba_releases_labels_are_not_indonesian_and_show_mixed_scripts(read, caplog):
    files = {"eng-ind/a.src": "Door\n", "eng-ind/a.trg": "Pintu\n", "eng-ind/a.id": "eng\tind\n"}
    files |= {"eng-zho/a.src": "Door\nDoor\n", "eng-zho/a.trg": "门\n門\n"}
    files |= {"eng-zho/a.id": "eng\tcmn_Hans\neng\tcmn_Hant\n"}
    assert read(files, ("id", "en")) == [("Pintu", "Door")] and "mixes" not in caplog.text
    assert len(read(files, ("en", "zh"))) == 2 and "mixes cmn_Hans and cmn_Hant" in caplog.text


def test_src_stays_the_source_in_any_other_folder(read):
    assert read({"de-en/a.src": lines(EN), "de-en/a.tgt": lines(DE)}) == PAIRS
    assert read({"de-en/a.src": lines(EN), "de-en/a.tgt": lines(DE)}, ("en", "sc")) == PAIRS


def test_tables_whose_names_end_in_a_rare_code_are_all_read(read):
    endings = ["aa", "af", "am", "dev1", "new", "raw", "tok"]
    assert read({f"part_{ending}.txt": table(PAIRS[0]) for ending in endings}) == PAIRS[:1] * len(endings)


def test_tables_of_other_pairs_are_left_out_under_any_spelling(read):
    files = {name: table(PAIRS[0]) for name in ("a.en-de.tsv", "b.deu-eng.tsv", "c.de-ch.tsv")}
    files |= {name: table((EN[0], FR[0])) for name in ("d.en-fr.tsv", "e.eng-fra.tsv", "f.en-yo.tsv")}
    assert read(files, ("en-US", "German")) == PAIRS[:1] * 3


def test_files_of_two_regions_get_a_notice(read, caplog):
    read({"a.en": "Juice", "a.pt-BR": "Suco", "b.en": "Juice", "b.pt-PT": "Sumo"}, ("en", "pt"))
    assert "pt-BR and pt-PT" in caplog.text


def test_suggested_columns_are_in_the_wanted_languages_and_order(refusal):
    files = {"a.tsv": table(*zip(FR, DE, EN, strict=True))}
    assert refusal(files).endswith("columns: [3, 2]}")
    assert "{path:" not in refusal(files, ("en", "it"))
    rated = [("deu", "eng", "ein Tor", "a gate", "good"), ("deu", "eng", "ein Hof", "a yard", "poor")]
    assert refusal({"a.tsv": table(*rated)}).endswith("columns: [4, 3]}")
    assert "{path:" not in refusal({"a.tsv": table(*rated, ("eng", "deu", "a well", "ein Brunnen", "good"))})
    named = table(("id", "edited_fr", "edited_de", "en", "note"), ("1", "une porte", "ein Tor", "a gate", "to check"))
    assert refusal({"a.tsv": named}).endswith("columns: [en, edited_de]}")
    assert "{path:" not in refusal({"a.tsv": named}, ("en", "th"))


def test_suggested_files_are_in_the_wanted_languages_and_order(refusal, tmp_path):
    files = {"first.txt": lines(FR), "second.txt": lines(DE), "third.txt": lines(EN)}
    assert refusal(files).endswith(f"{{source: {tmp_path}/third.txt, target: {tmp_path}/second.txt}}")
    assert "{source:" not in refusal(files, ("en", "it"))


def test_a_query_in_a_url_does_not_let_the_test_set_in(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYMT_CACHE", str(tmp_path / "cache"))
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("train.tsv", table(PAIRS[0]))
        archive.writestr("test.tsv", table(PAIRS[1]))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/set.zip?download=true"
        try:
            with pytest.raises(UserError, match="both training and held-out"):
                pairs_at(url)
            assert pairs_at(f"{url}::train*") == PAIRS[:1]
        finally:
            server.shutdown()
