"""One language under any spelling, its variants, and the features that it lacks."""

import random
import subprocess
import sys

import langcodes
import pytest
from language_data.population_data import LANGUAGE_SPEAKING_POPULATION

from jobs.metrics.scoring import score
from model.text.language import Language, same_direction
from model.text.segmenting import has_splitting_rules, join_sentences, split_sentences
from pipeline.corpus import Corpus
from pipeline.formats.identification import is_another_language, unchecked_notices
from pipeline.formats.languages import candidates, is_known, matches, other_variants, surely_differ, usual_code
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

FRENCH = "Le boulanger ouvre sa boutique tous les matins avant le lever du soleil."
GERMAN = "Der Bäcker öffnet seinen Laden jeden Morgen vor dem Sonnenaufgang."


def most_spoken(count):
    """Without English, which is the other side, and two whose own name or likely script CLDR gives to another."""
    speakers = {code: number for code, number in LANGUAGE_SPEAKING_POPULATION.items() if "-" not in code}
    codes = sorted(set(speakers) - {"en", "und", "lu", "toi"}, key=lambda code: (-speakers[code], code))
    return codes[:count]


def spellings(code):
    found = langcodes.get(code)
    likely = found.maximize()
    return sorted(
        {
            *(code, code.upper(), found.to_alpha3(), found.to_alpha3("B")),
            *(f"{found.to_alpha3()}_{likely.script}", f"{code}-{likely.territory}"),
            *(found.display_name(), found.autonym()),
        }
    )


def write_layouts(folder, name, code):
    """The same two pairs in each way of naming a language. A third language, Esperanto, must never be read."""
    (folder / "flores").mkdir(parents=True)
    units = "".join(
        f'<tu><tuv xml:lang="eo"><seg>ne</seg></tuv><tuv xml:lang="{name}"><seg>{target}</seg></tuv>'
        f'<tuv xml:lang="en"><seg>{source}</seg></tuv></tu>'
        for source, target in (("one cup", "A a"), ("two cups", "B b"))
    )
    files = {
        "a.tmx": f"<tmx><body>{units}</body></tmx>",
        "columns.tsv": f"eo\t{name}\ten\nne\tA a\tone cup\nne\tB b\ttwo cups\n",
        "rows.tsv": "src_lang\ttgt_lang\tsrc\ttgt\n"
        f"en\t{name}\tone cup\tA a\n{name}\ten\tB b\ttwo cups\nen\teo\tx\tne\n",
        f"flores/{code}.devtest": "A a\nB b\n",
        "flores/eng_Latn.devtest": "one cup\ntwo cups\n",
        "flores/epo_Latn.devtest": "ne\nne\n",
    }
    for path, content in files.items():
        (folder / path).write_text(content, encoding="utf-8")
    return [folder / path for path in ("a.tmx", "columns.tsv", "rows.tsv", "flores")]


def test_all_spellings_of_200_languages_give_the_same_pairs_drops_and_scores(tmp_path):
    rng, tokenizers, dropping = random.Random(13), set(), 0
    reference, translation = "他们 明天早上 去 วันนี้ฝนตกหนัก again, soon.", "他们 明天晚上 去 วันนี้ฝนตกเบา again, soon."
    for code in most_spoken(200):
        names, outcomes = spellings(code), []
        codes = [name for name in names if name.isascii() and " " not in name]
        paths = write_layouts(tmp_path / code, rng.choice(names), rng.choice(codes))
        for name in names:
            for path in paths:
                rows = read_rows(Corpus("a", path=str(path)), ("English", name), Fetcher({}))
                pairs = [row[:2] for row in rows if not row.problem]
                assert pairs == [("one cup", "A a"), ("two cups", "B b")], (name, path)
            drops = is_another_language(FRENCH, name), is_another_language(GERMAN, name)
            sentences = split_sentences("Am 5. Mai kam Dr. Roth. Er blieb.", name)
            outcomes.append((drops, score([translation], [reference], name), join_sentences(sentences, name)))
        assert all(outcome == outcomes[0] for outcome in outcomes), names
        tokenizers.add(outcomes[0][1]["signature"])
        dropping += any(outcomes[0][0])
    assert len(tokenizers) >= 3 and 80 < dropping < 200


@pytest.mark.parametrize(
    ("spelling", "tag"),
    [
        *[(each, "de") for each in ("de", "DEU", "ger", "German", "Deutsch", "allemand", "German (edited)", "de_XX")],
        ("deu_Latn", "de-Latn"),
        ("Portuguese (Brazil)", "pt-BR"),
        ("Brazilian_Portuguese", "pt-BR"),
        ("English (UK)", "en-GB"),
        ("Swedish (sv)", "sv"),  # Not of El Salvador.
        ("Chinese (Traditional, Taiwan)", "zh-Hant-TW"),
        ("cmn_Hans", "zh-Hans"),
        ("zho_trad", "zh-Hant"),
        ("zh-yue", "yue"),
        ("nob_Latn", "no-Latn"),
        ("iw", "he"),
    ],
)
def test_a_spelling_is_read(spelling, tag):
    assert str(Language.of(spelling)) == tag


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("zh-TW", "zh-Hant", True),
        ("zh-HK", "zho_Hant", True),
        ("zh", "zh-Hant", True),
        ("zh-CN", "zh-Hant", False),
        ("zh-TW", "zh-HK", False),
        ("yue", "zh", False),
        ("pt-PT", "pt-BR", False),
        ("en-GB", "eng_Latn", True),
        ("ko-KR", "kor_Hang", True),
        ("sr-RS", "sr-Latn-RS", True),
        ("hin_Deva", "hi-Latn", False),
        ("de_old", "de", False),
        ("src", "sc", False),
        ("Germany", "de", False),
        ("German is hard", "de", False),
    ],
)
def test_scripts_and_regions_are_told_apart(one, other, expected):
    assert matches(one, other) == matches(other, one) == expected


def test_the_nearest_variant_wins():
    assert candidates(["arb_Latn", "arb_Arab"], "ar", "en") == [1]
    assert candidates(["prs_Arab", "pes_Arab"], "Persian", "en") == [1]
    assert candidates(["aka_Latn", "twi_Latn"], "tw", "en") == [1]
    assert candidates(["de-AT", "de"], "deu_Latn", "en") == [1]
    assert candidates(["pt-BR", "pt-PT"], "pt", "en") == [0, 1]
    assert candidates(["zh-TW"], "zh", "zh-Hant") == []


def test_ordinary_words_are_no_languages():
    words = ["src", "ref", "tgt", "dev", "txt", "tok", "raw", "new", "bin", "af", "to_do", "label", "more", "male"]
    assert not any(map(is_known, words))
    assert all(map(is_known, ["de", "nor", "pt_BR", "yor_Latn", "Yoruba", "Cymraeg"]))
    assert matches("new", "Newari")


def test_directions_of_models_are_compared_by_language():
    assert same_direction(("en", "de"), ("eng_Latn", "Deutsch")) and same_direction(("src", "tgt"), ("src", "tgt"))
    assert not any(same_direction(("en", "zh"), other) for other in [("zh", "en"), ("en", "zh-TW"), ("en", "yue")])
    assert surely_differ(("en", "yor"), ("en", "Igbo"))
    assert not any(surely_differ(("en", "zh"), ("en", other)) for other in ("cmn", "yue", "zh-TW", "tgt", "und", "roa"))
    assert other_variants(("en-US", "zh"), ("en", "zh-TW")) == [("zh", "zh-TW")]


def test_an_imported_models_codes_stay_as_stored_runs_have_them():
    tags = ["zho", "cmn", "deu", "yor", "nob", "iw", "pt_br", "fr+es", "und", "jap", "pob"]
    assert list(map(usual_code, tags)) == ["zh", "zh", "de", *tags[3:]]


def test_the_language_check_says_what_it_cannot_check():
    assert is_another_language(FRENCH, "deu_Latn") and not is_another_language(GERMAN, "deu_Latn")
    assert unchecked_notices(("eng_Latn", "Tagalog")) == unchecked_notices(("nb", "zh-TW")) == []
    for language in ("Tok Pisin", "hi-Latn", "tgt"):
        [notice] = unchecked_notices(("en", language))
        assert f"{language}, so the target side" in notice and not is_another_language(FRENCH, language)


def test_splitting_says_once_that_a_language_has_no_rules(caplog):
    assert len(split_sentences("Am 5. Mai regnete es. Wir blieben da.", "Deutsch")) == 2
    assert has_splitting_rules("zho_Hant") and split_sentences("Mae hi'n braf.", "cym_Latn_GB") and not caplog.text
    for _ in range(2):
        assert len(split_sentences("Mae hi'n braf. Awn allan.", "cym_Latn_GB")) == 2
    assert caplog.text.count("no sentence-splitting rules for cym_Latn_GB") == 1


def test_sentences_are_joined_as_the_script_has_it():
    joined = [join_sentences(["a", "b"], each) for each in ("Chinese", "jpn_Jpan", "wuu", "zh-Latn", "th")]
    assert joined == ["ab", "ab", "ab", "a b", "a b"]


def test_the_libraries_are_imported_only_when_they_are_needed():
    script = (
        "import sys, model.text.segmenting as text, pipeline.formats.languages\n"
        "text.join_sentences(['One.'], 'en')\n"
        "assert 'langcodes' not in sys.modules\n"
        "assert text.base_language('deu_Latn') == 'de' and 'language_data' not in sys.modules\n"
        "assert text.base_language('German') == 'de' and 'language_data.name_data' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
