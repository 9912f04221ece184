import gzip
import json
import subprocess
import sys

import pytest

from jobs.metrics.comparison import compare
from jobs.metrics.scoring import describe, score
from jobs.metrics.tokenized_bleu import tokenizer_for


def test_scores_equal_the_sacrebleu_commands(tmp_path):
    references = ["Die E-Mail „kam“ um 3.15 Uhr an – endlich.", 'Er sagte: "Gut-so" 鹿 und ging  heim.']
    translations = ['Die E-Mail "kam" um 3.15 Uhr an.', 'Er sagte: "Gut so" 鹿 und ging heim.']
    for name, lines in (("ref", references), ("hyp", translations)):
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    command = [sys.executable, "-m", "sacrebleu", "ref", "-i", "hyp", "-m", "bleu", "chrf", "-w", "6", "-f", "json"]
    bleu, chrf = json.loads(subprocess.check_output(command, cwd=tmp_path))
    ours = score(translations, references, "de")
    assert (ours["bleu"], ours["chrf"]) == pytest.approx((bleu["score"], chrf["score"]), abs=1e-5)
    assert (ours["signature"], ours["chrf_signature"]) == (bleu["signature"], chrf["signature"])


@pytest.mark.parametrize(
    ("language", "reference", "tokenizers"),
    [
        ("zh-CN", "今天早上我们一起去公园里散步然后回家吃午饭", ("tok:zh",)),
        ("ja", "今日は朝から公園へ散歩に行って家で昼食を食べた", ("tok:ja-mecab", "tok:char")),
    ],
)
def test_languages_without_spaces(language, reference, tokenizers):
    scores = score([reference[:-1] + "菜"], [reference], language)
    assert scores["bleu"] > 80 and any(name in scores["signature"] for name in tokenizers)


def test_the_papers_bleu_splits_compounds_and_levels_quotation_marks():
    assert tokenizer_for("de", "paper")("Die „E-Mail“, z. B.") == "Die &quot; E ##AT##-##AT## Mail &quot; , z. B."
    scores = score(['Er las "die E-Post" heute.'], ["Er las „die E-Mail“ heute."], "de", ["paper"])
    # Ten tokens, one of them wrong.
    assert scores["paper_bleu"] == pytest.approx(100 * (9 / 10 * 7 / 9 * 5 / 8 * 3 / 7) ** 0.25)
    assert "compounds split; not sacreBLEU): 65.80" in describe(scores)


def test_lowercased_tokens_are_multi30ks_published_ones(shared_data):
    raw = gzip.decompress((shared_data / "multi30k/test_2016_flickr.de.gz").read_bytes()).decode().splitlines()
    published = (shared_data / "multi30k/test_2016_flickr.lc.norm.tok.de").read_text(encoding="utf-8").splitlines()
    assert list(map(tokenizer_for("de", "lowercased"), raw)) == published


def test_tags_earn_no_points_and_copying_the_source_is_scored_too():
    def tagged(lines):
        return [f'<p class="note"><b>{line}</b><br/></p>' for line in lines]

    sources = ["The printer Canon MX 490 is out of paper.", "Please close the lid and try again."]
    references = ["Der Drucker Canon MX 490 hat kein Papier mehr.", "Bitte schließen Sie den Deckel erneut."]
    translations = ["Der Drucker Canon MX 490 ist leer.", "Bitte schließen Sie die Tür."]
    plain = score(translations, references, "de", ["lowercased"], sources=sources)
    found = score(tagged(translations), tagged(references), "de", ["lowercased"], sources=tagged(sources))
    assert found == plain | {key: f"{plain[key]}|tags:removed" for key in ("signature", "chrf_signature")}
    assert 0 < found["copy_bleu"] == score(sources, references, "de")["bleu"] < found["bleu"]

    compared = compare("AB", [tagged(sources), tagged(translations)], tagged(sources), tagged(references), "de", 0)
    bleu = compared["bleu"]
    assert [bleu["a"]["score"], bleu["copy"], bleu["b"]["score"]] == [plain["copy_bleu"]] * 2 + [plain["bleu"]]
