"""The WMT recipes, against a loopback server whose archives have the real names and layout."""

import gzip
import hashlib
import io
import json
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from commands import TOY_MODEL, client_in, curve, raymt
from quick_runs import Project
from small_corpora import grammar_pairs

from jobs.recipes.loading import load_recipe
from jobs.runs.stage import Stage
from jobs.stages.workflow import run_stages

SMALL = [*TOY_MODEL, "data.vocab_size=1000", "train.steps=24", "train.tokens_per_update=800", "train.warmup=5"]
SMALL += ["train.checkpoint_every=1", "train.workers=1", "scores.noisy_sentences=50"]


def lines(texts):
    return "".join(f"{text}\n" for text in texts).encode()


def sgml(texts):
    segments = "".join(f'<seg id="{number}">{text}</seg>\n' for number, text in enumerate(texts, start=1))
    return f'<srcset setid="newstest2014" srclang="any">\n<doc docid="a&b">\n{segments}</doc>\n</srcset>\n'.encode()


def toy_archives():
    """The "French" is the grammar's German."""
    archives, pairs = {}, iter(grammar_pairs(1000))

    def add(archive, pattern, language, count=60, write=lines):
        english, other = zip(*(next(pairs) for _ in range(count)), strict=True)
        members = {pattern.format("en", "src"): write(english), pattern.format(language, "ref"): write(other)}
        archives.setdefault(archive, {}).update(members)

    for code in ("de", "fr", "cs"):
        add("wmt13/training-parallel-europarl-v7.tgz", f"training/europarl-v7.{code}-en.{{}}", code)
        add("wmt13/training-parallel-commoncrawl.tgz", f"commoncrawl.{code}-en.{{}}", code)
        carriage_returns = lambda texts: lines(text.replace(" the ", " the\r") for text in texts)  # noqa: E731
        add(
            "wmt14/training-parallel-nc-v9.tgz",
            f"training/news-commentary-v9.{code}-en.{{}}",
            code,
            60,
            carriage_returns,
        )
        add("wmt14/test-full.tgz", f"test-full/newstest2014-{code}en-{{1}}.{{0}}.sgm", code, 4, sgml)
    add("wmt13/training-parallel-un.tgz", "un/undoc.2000.fr-en.{}", "fr")
    add("wmt10/training-giga-fren.tar", "giga-fren.release2.fixed.{}.gz", "fr", 60, lambda t: gzip.compress(lines(t)))
    add("wmt19/dev.tgz", "dev/newstest2013.{}", "de", 2)
    archives["wmt19/dev.tgz"]["dev/newstest2013.fr"] = archives["wmt19/dev.tgz"]["dev/newstest2013.de"]
    return archives


@pytest.fixture
def run_against(tmp_path, monkeypatch):
    """Only the addresses and checksums of the recipe's downloads change."""
    served = tmp_path / "served"
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def run(recipe, archives, overrides, on_ray=True):
        downloads = {}
        for name, members in archives.items():
            (served / name).parent.mkdir(parents=True, exist_ok=True)
            with tarfile.open(served / name, "w" if name.endswith(".tar") else "w:gz") as archive:
                for member, content in members.items():
                    info = tarfile.TarInfo(member)
                    info.size = len(content)
                    archive.addfile(info, io.BytesIO(content))
            digest = hashlib.sha256((served / name).read_bytes()).hexdigest()
            downloads[name] = {"url": f"http://127.0.0.1:{server.server_port}/{name}", "sha256": digest}
        (tmp_path / "mirror.yaml").write_text(yaml.safe_dump({"extends": recipe, "data": {"downloads": downloads}}))
        monkeypatch.setenv("RAYMT_CACHE", str(tmp_path / "cache"))
        if on_ray:
            raymt("run", "mirror.yaml", "--out", "out", *overrides, cwd=tmp_path)
        else:
            Project(tmp_path, monkeypatch)
            run_stages(list(Stage), load_recipe("mirror.yaml", overrides), "out", False)
        return (json.loads((tmp_path / "out" / name).read_bytes()) for name in ("report.json", "data/manifest.json"))

    yield run
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("recipe", "pairs", "averaged"),
    [
        ("wmt14-en-de-base", 180, 5),
        ("wmt14-en-de-big", 180, 20),
        ("wmt14-en-fr-base", 300, 5),
        ("wmt14-en-fr-big", 300, 20),
    ],
)
@pytest.mark.slow
def test_each_recipe_runs_end_to_end(run_against, tmp_path, recipe, pairs, averaged):
    settings = [*SMALL, "data.accept=[misaligned, language]"]  # The toy archives have German in place of French.
    report, manifest = run_against(recipe, toy_archives(), settings, on_ray=recipe == "wmt14-en-fr-big")
    assert (manifest["read"], manifest["kept"], manifest["valid_pairs"]) == (pairs, pairs, 2)
    assert report["averaged_steps"] == list(range(25 - averaged, 25))
    assert (list(report["test"]), report["model_version"]) == (["newstest2014"], 1)
    assert len(curve(client_in(tmp_path), report["run_id"], "valid_perplexity")) == 24


@pytest.mark.slow
def test_real_text_is_scored_on_the_real_newstest2014(run_against, shared_data, tmp_path):
    def joined(patterns, language):
        paths = sorted(path for pattern in patterns for path in shared_data.glob(f"train-ende/{pattern}.{language}.gz"))
        return b"".join(gzip.decompress(path.read_bytes()).removesuffix(b"\n") + b"\n" for path in paths)

    layout = {
        "wmt13/training-parallel-europarl-v7.tgz": ("training/europarl-v7.de-en", ["europarl*"]),
        "wmt14/training-parallel-nc-v9.tgz": ("training/news-commentary-v9.de-en", ["news*"]),
        "wmt13/training-parallel-commoncrawl.tgz": ("commoncrawl.de-en", ["[!en]*", "emea"]),
    }
    archives = {name: {f"{stem}.{x}": joined(sets, x) for x in ("en", "de")} for name, (stem, sets) in layout.items()}
    held_out = shared_data / "wmt-test"
    archives["wmt19/dev.tgz"] = {f"dev/{path.name}": path.read_bytes() for path in held_out.glob("newstest2013.*")}
    archives["wmt14/test-full.tgz"] = {f"test-full/{path.name}": path.read_bytes() for path in held_out.glob("*/*.sgm")}
    settings = ["train.steps=150", "train.warmup=40", "train.checkpoint_every=150", "search.beam=1", "train.workers=2"]
    report, manifest = run_against("wmt14-en-de-base", archives, [*SMALL, *settings, "data.vocab_size=2000"])

    assert manifest["read"] == manifest["kept"] + sum(manifest["dropped"].values()) == 122_285
    assert manifest["dropped"]["duplicate"] > 10_000 and manifest["dropped"]["leak"] >= 1
    assert manifest["valid_pairs"] == 3000
    assert report["test"]["newstest2014"]["chrf"] > 0
    translations = client_in(tmp_path).download_artifacts(report["run_id"], "translations/newstest2014.txt", tmp_path)
    with open(translations, "rb") as file:
        assert len(file.readlines()) == 3003
