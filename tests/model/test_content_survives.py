"""Whatever a model writes, protected text and structure come back. The models here have random weights."""

import re
from collections import Counter
from itertools import count
from random import Random

import pytest
import torch
from small_corpora import grammar_pairs
from toy_models import talkative_model, translator_of

from model.cpu import layers as cpu_layers
from model.search.engine import Sampling, SearchConfig
from model.text.content import Atom, Close, Open
from model.text.glossary import Glossary, Term
from model.text.protected import find_protected
from model.text.tokenizer import Tokenizer
from model.translate.requests import Missing, Request, UnlikelyTerm
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.vocabulary import train_vocabulary

WORDS = [
    "the",
    "dog",
    "sees",
    "A",
    "cat",
    "Red Hat",
    "LOUD",
    "runs.",
    "why?",
    "well,",
    '"so"',
    "(x)",
    "猫",
    "it's",
    "né",
]
PROTECTED = [
    *("{name}", "{0:.2f}", "{{ user }}", "${home}", "%s", "%(n)d", "%2$s", "%1", "%count%", "%%", "&amp;", "`a + b`"),
    *("https://example.org/a?b=c", "me@example.org", "snake_case", "A4", "🙂", "👩‍🔬", "42", "3.14", "12:45", "2031"),
]
NUMBERS = "A4", "42", "3.14", "12:45", "2031"
GAPS = [" "] * 12 + ["  ", ", ", ". ", "\n", "\t", "\n  - ", " \u200b", "\u00a0"]
GLOSSARY = Glossary([Term("dog", "Wauwau"), Term("Red Hat", None)])
SEARCHES = [SearchConfig(beam=1), SearchConfig(beam=2, n_best=2), SearchConfig(sampling=Sampling(temperature=3.0))]


@pytest.fixture(scope="module")
def tokenizer():
    """It has pieces with which a model could write a placeholder or a tag of its own."""
    lines = [line for pair in grammar_pairs(20) for line in pair] + ["<b> %s {x} </b> 42 1,5 %d &lt; 7."] * 20
    return Tokenizer(train_vocabulary(lines, len(lines), PrepareConfig(("en", "de"), vocab_size=420))[0])


def random_translator(tokenizer, seed):
    norm = "post" if seed % 2 else "pre"
    return translator_of(
        talkative_model(seed, vocab_size=tokenizer.vocab_size, max_length=30, norm=norm), tokenizer, ("en", "de")
    )


def random_content(random, keys, depth=0):
    content = []
    for _ in range(random.randint(0, 3 if depth else 9)):
        draw, key = random.random(), next(keys)
        if draw < 0.2 and depth < 3:
            content += [Open(key), *random_content(random, keys, depth + 1), Close(key)]
        elif draw < 0.3:
            content.append(Atom(key, is_word=random.random() < 0.5))
        else:
            content.append(random.choice(PROTECTED if draw < 0.55 else WORDS))
        is_tight = not isinstance(content[-1], str) and random.random() < 0.5
        content.append("" if is_tight else random.choice(GAPS))
    return content


def as_line(content):
    spelled = {Open: '<e{} k="v">', Close: "</e{}>", Atom: '<x id="{}"/>'}
    return "".join(part if isinstance(part, str) else spelled[type(part)].format(part.key) for part in content)


def assert_nested(marks):
    opened = []
    for mark in marks:
        if isinstance(mark, Open):
            opened.append(mark.key)
        elif isinstance(mark, Close):
            assert opened.pop() == mark.key
    assert not opened


def assert_text_survives(content, translation, notices):
    """A number is never put back, and a term is not forced at any price."""
    named = " ".join(str(notice) for notice in notices if isinstance(notice, Missing | UnlikelyTerm))
    source = as_line(content)
    given = Counter(part for part in content if part in PROTECTED)
    may_be_prose = ("code", "variable")  # As "%ige" is.
    found = Counter(span.of(translation) for span, kind in find_protected(translation) if kind not in may_be_prose)
    assert all(translation.count(text) >= times for text, times in given.items() if text not in NUMBERS)
    lost = (text for text in NUMBERS if translation.replace(",", ".").count(text) < given[text])
    assert all(any(part in named for part in text.split(":")) for text in lost)
    assert all(text in source for text in found if text[0] in "%{<&")
    assert translation.count("Red Hat") >= content.count("Red Hat")
    assert translation.lower().count("wauwau") >= content.count("dog") or "Wauwau" in named
    assert Counter(re.findall("[\n\t]", translation)) == Counter(re.findall("[\n\t]", source))


@pytest.mark.parametrize("seed", range(3))
def test_marks_and_protected_text_survive(tokenizer, seed):
    random = Random(seed)
    contents = [random_content(random, count()) for _ in range(40)]
    requests = [Request(tuple(content), glossary=GLOSSARY, links=True) for content in contents]
    results = random_translator(tokenizer, seed).translate_requests(requests, SEARCHES[seed % 3])
    for request, best in zip(requests, results, strict=True):
        for result in (best, *best.alternatives):
            marks = [part for part in result.content if not isinstance(part, str)]
            assert Counter(marks) == Counter(part for part in request.content if not isinstance(part, str))
            assert_nested(marks)
            assert_text_survives(
                request.content,
                as_line(part for part in result.content if not isinstance(part, Open | Close)),
                result.notices,
            )
            assert all(i < len(request.text.split()) and j < len(result.text.split()) for i, j in result.links)


@pytest.mark.parametrize("seed", range(3, 6))
def test_tags_and_outer_spaces_survive_in_plain_lines(tokenizer, seed):
    random = Random(seed)
    contents = [["  ", "dog", " ", *random_content(random, count()), " ", "cat", " \n"] for _ in range(30)]
    requests = [Request(as_line(content), glossary=GLOSSARY) for content in contents]
    results = random_translator(tokenizer, seed).translate_requests(requests, SEARCHES[seed % 3])
    for content, result in zip(contents, results, strict=True):
        tags = re.findall("</?[ex][^<>]*>", result.text)
        assert Counter(tags) == Counter(re.findall("<[^<>]*>", as_line(content)))
        assert_nested((Close if end else Open)(int(key)) for end, key in re.findall(r"<(/?)e(\d+)", result.text))
        assert_text_survives(content, result.text, result.notices)
        assert re.fullmatch(r"  \S.*\S \n", result.text, re.DOTALL)


def test_the_bare_model_also_returns_each_mark(tokenizer):
    random = Random(6)
    requests = [Request(tuple(random_content(random, count())), protect=False) for _ in range(20)]
    for request, result in zip(
        requests, random_translator(tokenizer, 6).translate_requests(requests, SEARCHES[0]), strict=True
    ):
        given, marks = ([part for part in each.content if not isinstance(part, str)] for each in (request, result))
        assert Counter(marks) == Counter(given)
        assert_nested(marks)


def test_elements_may_nest_deeper_than_python_calls(tokenizer):
    content = ("the ", *map(Open, range(1500)), "dog", *map(Close, reversed(range(1500))), " sees a cat")
    [result] = random_translator(tokenizer, 0).translate_requests([Request(content)], SEARCHES[0])
    assert [part for part in result.content if not isinstance(part, str)] == [*content[1:1501], *content[1502:-1]]


def test_a_model_in_training_aligns_as_the_plain_one_does_also_in_bf16(tokenizer):
    """Validation translates with the CPU's fast layers."""
    plain, fast = random_translator(tokenizer, 0), random_translator(tokenizer, 0)
    cpu_layers.apply(fast.model)
    pairs = [tuple(tokenizer.encode(pair)) for pair in grammar_pairs(3)]
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.bfloat16, 0.2)):
        fast.engine.dtype = dtype
        for found, pair in zip(fast.engine.evidence(pairs, 2048), pairs, strict=True):
            [expected] = plain.engine.evidence([pair], 2048)
            assert abs(found - expected).sum() < tolerance * expected.sum()
