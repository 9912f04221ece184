"""The Python examples of the README and docs/ run, and their commands, flags, recipe keys and links exist."""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from textwrap import dedent

import pytest
import typer
import yaml
from commands import RAYMT, ROOT, TOY_MODEL, environment
from quick_runs import RECIPE, UNREGISTERED, Project
from small_corpora import grammar_pairs

from benchmarks.services import free_port, kill_tree, start, wait_until
from jobs.cli.main import app
from jobs.recipes.loading import built_in_names, load_recipe
from jobs.recipes.schema import Recipe
from jobs.stages.workflow import run_stages

PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def blocks(text, *languages):
    return [dedent(code) for language, code in FENCED.findall(text) if language in languages]


def spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCED.sub("", text))]


def shell_lines(text):
    code = "\n".join(blocks(text, "sh", "bash", "console")).replace("\\\n", " ")
    return [re.sub(r"(^|\s)#.*", "", line) for line in code.splitlines()]


# Commands and flags

CLI = typer.main.get_command(app)
CALL = re.compile(r"(?:^|[\s/])(?<!-name )(raymt|python -m jobs|(?<!\S)\./run) +([^|;&]*)")
FLAG = re.compile(r"(?<![\w-])--?[a-z][\w-]*")
FLAGS_OF_OTHER_PROGRAMS = {
    "--allowed-hosts",
    "--exclusive",
    "--flag",
    "--long",
    "--submission-id",
    "--use-fuzzy",
    "--working-dir",
}


def flags_of(command):
    return {"--help", *(flag for each in (CLI, command) for p in each.params for flag in (*p.opts, *p.secondary_opts))}


def calls(text):
    """Each command that is shown, with its arguments."""
    found = [match for span in spans(text) if (match := CALL.match(span))]
    found += [match for line in shell_lines(text) for match in CALL.finditer(line)]
    for program, rest in (match.groups() for match in found):
        first, _, arguments = rest.strip().partition(" ")
        if program == "./run" and first not in ("test", "finetune", "sweep"):
            yield "run", rest
        elif (program, first) != ("./run", "test") and re.fullmatch(r"[a-z][a-z-]*", first):
            yield first, arguments


def unknown_commands_and_flags(text):
    unknown = []
    for name, arguments in calls(text):
        if name not in CLI.commands:
            unknown.append(name)
            continue
        unknown += [f"{name} {flag}" for flag in FLAG.findall(arguments) if flag not in flags_of(CLI.commands[name])]
        recipe = arguments.partition(" ")[0]
        if name in ("run", "plan") and re.fullmatch(r"[a-z][\w-]*", recipe) and recipe not in built_in_names():
            unknown.append(f"{name} {recipe}")

    # A flag that stands alone is any command's, a script's of this project, or shown in use on the same page.
    scripts = "".join(path.read_text() for name in ("benchmarks", "jobs") for path in (ROOT / name).rglob("*.py"))
    known = {*re.findall(r'add_argument\(\s*"(--[\w-]+)', scripts), *FLAG.findall(" ".join(shell_lines(text)))}
    known = known.union(FLAGS_OF_OTHER_PROGRAMS, *map(flags_of, CLI.commands.values()))
    alone = [flag for span in spans(text) if span.startswith("--") for flag in FLAG.findall(span)]
    return unknown + [flag for flag in alone if flag not in known]


@pytest.mark.parametrize("page", PAGES)
def test_its_commands_and_flags_exist(page):
    assert unknown_commands_and_flags(PAGES[page]) == []


# Recipe keys

SCHEMA = Recipe.model_json_schema()
SECTIONS = [key for key, value in SCHEMA["properties"].items() if "$ref" in value]
DOTTED = re.compile(rf"(?<![\w./-])(?:{'|'.join(SECTIONS)})(?:\.[a-z0-9_]+)+(?![\w./(*-])")
FILE_NAME = re.compile(r"\.(py|json|jsonl|yaml|safetensors|bin|npz|txt|tsv|csv|tmx|gz|parquet|html|md|[a-z]{2})$")
BY_NAME = re.compile(r"^data\.train\.(europarl|crawl(\.tsv\.gz)?)(?=\.)")  # The corpora of the examples.
MLFLOW_PARAMETERS = {"data.fingerprint", "data.weights"}


def forms(schema):
    """What a value may be. A list also stands for its items."""
    if "$ref" in schema:
        return forms(SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]])
    inner = [*schema.get("anyOf", []), *schema.get("oneOf", []), *([schema["items"]] if "items" in schema else [])]
    return [schema, *(form for each in inner for form in forms(each))]


def exists(path, schema=SCHEMA):
    if not path:
        return True
    key, *rest = path
    if key.isdigit():
        return exists(rest, schema)
    for form in forms(schema):
        by_any_name = [form.get("additionalProperties"), *form.get("patternProperties", {}).values()]
        children = [form.get("properties", {}).get(key), *by_any_name]
        if any(exists(rest, child) for child in children if isinstance(child, dict)):
            return True
    return False


def dotted_keys(value, prefix=""):
    if isinstance(value, list):
        return [key for item in value for key in dotted_keys(item, prefix)]
    if isinstance(value, dict):
        return [
            key for name, item in value.items() for key in (f"{prefix}{name}", *dotted_keys(item, f"{prefix}{name}."))
        ]
    return []


def keys_in_yaml(text):
    for block in blocks(text, "yaml"):
        for document in yaml.safe_load_all(block):
            if isinstance(document, dict) and {"extends", "languages", "directions", *SECTIONS} & set(document):
                if "apiVersion" in document:  # Kubernetes has `data` too.
                    continue
                document.pop("extends", None)
                yield from dotted_keys([document, *document.pop("variations", {}).values()])


def unknown_keys_in_tables(text):
    """Under a heading that names sections of a recipe, a table headed Key lists keys of those."""
    for heading, body in re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL):
        sections = [name for name in spans(heading) if name in SECTIONS]
        places = [[name] for name in sections] + [["train", "augment"]]
        for table in re.findall(r"^\| Key \|.*\n((?:\|.*\n)+)", body, re.MULTILINE) if sections else []:
            keys = [key for row in table.splitlines() for key in spans(row.split("|")[1])]
            yield from (key for key in keys if not any(exists([*place, *key.split(".")]) for place in places))


def unknown_keys(text):
    code = [*spans(text), *shell_lines(text), *blocks(text, "python")]
    lines = [line for each in code for line in each.splitlines() if not line.startswith(("from ", "import "))]
    named = [key for line in lines for key in DOTTED.findall(line) if not FILE_NAME.search(key)]
    named = [key for key in named if key not in MLFLOW_PARAMETERS and not is_module(key)]
    keys = [BY_NAME.sub("data.train.0", key) for key in [*named, *keys_in_yaml(text)]]
    return [key for key in keys if not exists(key.split("."))] + list(unknown_keys_in_tables(text))


def is_module(name):
    parts = name.split(".")
    path = ROOT.joinpath(*parts[:2])
    in_the_tour = ROOT.joinpath("model", *parts[:-1])  # It names functions by their place in model/.
    return path.is_dir() or path.with_suffix(".py").is_file() or in_the_tour.with_suffix(".py").is_file()


@pytest.mark.parametrize("page", PAGES)
def test_its_recipe_keys_exist(page):
    assert unknown_keys(PAGES[page]) == []


def test_the_checks_notice_what_does_not_exist():
    page = dedent("""
        `raymt translat`, `./run multi31k`, `--beams 3`, `train.stepz` and `data.train.0.wait=2`, but `train.steps`.
        ```sh
        X=1 raymt run demo --overwrite \\
            --json model.head=2  # --remark
        ```
        ```yaml
        data: {test: {news: {source: a.en, targets: a.de}}}
        variations: {small: {model.width: 8}}
        ```
        ## `search`
        | Key | Meaning |
        | --- | --- |
        | `beam`, `steps` | |
    """)
    assert unknown_commands_and_flags(page) == ["translat", "run multi31k", "run --json", "--beams"]
    assert unknown_keys(page) == [
        *("train.stepz", "data.train.0.wait", "model.head", "data.test.news.targets", "model.width", "steps")
    ]


# Links


def anchors(text):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    text = FENCED.sub("", page.read_text(encoding="utf-8"))
    broken = []
    for link in re.findall(r"\]\((?!\w+://)([^)\s]+)\)", text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text(encoding="utf-8"))):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md", "CONTRIBUTING.md", "docs/first-model.ipynb"])
def test_its_links_resolve(page):
    assert broken_links(ROOT / page) == []


def test_a_missing_page_or_anchor_is_noticed(tmp_path):
    (tmp_path / "b.md").write_text("## BLEU's `tokenizer`\n```sh\n# remark\n```\n")
    links = ["#top", "b.md#bleus-tokenizer", "https://example.org/c.md", "#bottom", "b.md#remark", "c.md"]
    (tmp_path / "a.md").write_text("# Top\n" + " ".join(f"[text]({link})" for link in links))
    assert broken_links(tmp_path / "a.md") == ["#bottom", "b.md#remark", "c.md"]


def test_the_readme_links_to_every_page():
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in PAGES["README.md"]] == []


# Python examples

EXAMPLES = {page: "\n".join(blocks(text, "python")) for page, text in PAGES.items() if blocks(text, "python")}
SERVER = "http://127.0.0.1:5050"
STARTS_RAY = re.compile(rf"raymt\.(run|finetune)\(|{SERVER}")


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """The folder of someone who has run `demo` and `multi30k`. Files of those names put toy recipes in their place."""
    folder = tmp_path_factory.mktemp("reader")
    with pytest.MonkeyPatch.context() as monkeypatch:
        Project(folder, monkeypatch)
        for name in ("demo", "multi30k"):
            recipe = yaml.safe_load(RECIPE.replace("news:", "test_2016_flickr:"))
            recipe["model"] = {key.removeprefix("model."): int(n) for key, n in (each.split("=") for each in TOY_MODEL)}
            recipe["train"]["checkpoint_every"] = 100
            Path(name).write_text(yaml.safe_dump(recipe))
            run_stages([*UNREGISTERED, "register"], load_recipe(name), f"runs/{name}", False)
    return folder


def serve_demo(folder, stack):
    port, log = free_port(), folder / "serve.log"
    store = environment(MLFLOW_TRACKING_URI=f"sqlite:///{folder}/mlflow.db")
    server = start([*RAYMT, "serve", "models:/demo@champion", "--port", str(port)], log, store)
    stack.callback(kill_tree, server)
    wait_until(lambda: server.poll() is not None or "Ctrl-C stops it" in log.read_text(), pause=0.2)
    assert server.poll() is None, log.read_text()
    return f"http://127.0.0.1:{port}"


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=pytest.mark.slow if STARTS_RAY.search(code) else ()) for page, code in EXAMPLES.items()],
)
def test_its_python_examples_run(reader, page):
    """Those of one page are one program."""
    code = EXAMPLES[page]
    with ExitStack() as stack:
        if SERVER in code:
            code = code.replace(SERVER, serve_demo(reader, stack))
        command = [sys.executable, "-c", code]
        ran = subprocess.run(command, cwd=reader, env=environment(), capture_output=True, text=True, timeout=900)
    assert ran.returncode == 0, ran.stderr


def test_the_commands_of_the_monthly_update_run(project, capfd):
    recipe = yaml.safe_load(RECIPE) | {"model": {"encoder_layers": 1, "decoder_layers": 1, "d_model": 16, "d_ff": 16}}
    Path("engine.yaml").write_text(yaml.safe_dump(recipe))
    Path("edits-2027-01.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in grammar_pairs(100, seed=5)), "utf-8")
    for line in filter(None, shell_lines(PAGES["docs/monthly-update.md"])):
        program, *arguments = shlex.split(line)
        assert program == "raymt" and not app(arguments, standalone_mode=False)
    printed = capfd.readouterr().out
    assert "Registered engine version 2" in printed and "version 1 is @champion, in place of version 2" in printed
    assert Path("runs/edits-2027-01-en-de/init/replay.parquet").exists()
