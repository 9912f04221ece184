"""The check, and what the stages do about it. The sentences are model-written."""

import string
from dataclasses import replace
from random import Random

import pytest
from scripted_translator import TOKENIZER, scripted_translator
from small_corpora import grammar_pairs
from stored.releases import SECOND, unpack
from toy_models import talkative_model, translator_of

from benchmarks.content.references import has_digits_of, through_the_stages
from jobs.translating.text_io import read_aligned
from model import Translator
from model.search.engine import Hypothesis, SearchConfig
from model.text.glossary import Glossary, Term
from model.translate.checking import check
from model.translate.requests import (
    Added,
    Copied,
    CutShort,
    InsertedTerm,
    LeftOut,
    Missing,
    Repetition,
    Request,
    TranslatedInParts,
    UnlikelyTerm,
    Untranslated,
    UnusualLength,
)

EN_DE, ZH_EN = ("en", "de"), ("zh", "en")
RIGHT = [
    ("We close at 5 pm.", "Wir schließen um 17 Uhr.", EN_DE),
    ("We open at 7:30 p.m. or at 9:00.", "Wir öffnen um 19.30 Uhr oder um 9 Uhr.", EN_DE),
    ("It holds 12,500.75 tons, or .5 more.", "Es fasst 12.500,75 Tonnen oder 0,5 mehr.", EN_DE),
    ("She has 7 hens and twelve geese.", "Sie hat sieben Hennen und 12 Gänse.", EN_DE),
    ("It cost $1.2bn, up 5%.", "Es kostete 1200 Millionen Dollar, 5 Prozent mehr.", EN_DE),
    ("Between 5 million and 10 million came.", "Es kamen 5 bis 10 Millionen.", EN_DE),
    ("It was -15 °C in the 1990s.", "In den 90ern hatte es minus 15 Grad.", EN_DE),
    ("Tea & cake on 03/04/2031.", "Tee und Kuchen am 3.4.2031.", EN_DE),
    ('Add ½ cup of "milk" (cold).', "Gib 1/2 Tasse „Milch“ (kalt) dazu.", EN_DE),
    ("Version 3.11 is on 10.0.0.1 now.", "Version 3.11 ist nun auf 10.0.0.1.", EN_DE),
    ("工厂于2031年12月开工。", "The plant opened in December 2031.", ZH_EN),
    ("销量是3.5亿，比去年多2千万。", "Sales were 350 million, 20 million more than last year.", ZH_EN),
    ("下午3点来了三百人。", "At 15:00, 300 people came.", ZH_EN),
    ("新冠期间，“云课堂”走了18.9千米。", "During COVID-19, the cloud class went 18.9 km.", ZH_EN),
    ("产量增长七成，达82万千瓦。", "Output rose by 70% to 820,000 kW.", ZH_EN),
    ("作者史密斯（Smith）写了《河》。", "The author Smith wrote The River.", ZH_EN),
    ("二零三一年，桥长四百一十二点五米。", "In 2031 the bridge was 412.5 m long.", ZH_EN),
    ("五千二百多万人买了一万五的车，多了两成。", "Over 52 million bought cars for 15,000, 20% more.", ZH_EN),
    ("19世纪70、80年代来了４．５万人。", "In the 1870s and 1880s, 45,000 people came.", ZH_EN),
    ("他在六七十年代研究 18 世纪。", "In the 1960s and 1970s he studied the 1700s.", ZH_EN),
    ("约翰•史密斯花三万美金买了90平方米。", "John Smith paid $30,000 for 90 m2.", ZH_EN),
    ("It rose by 15% to 30%.", "Es stieg um 15-30 %.", EN_DE),
    ("It has 2,000 rooms.", "Il a 2 000 chambres.", ("en", "fr")),
    ("It has 2,000 rooms.", "فيه ٢٬٠٠٠ غرفة.", ("en", "ar")),
    ("It has 2,000 rooms.", "Rooms 2.000 it has.", ("src", "tgt")),
    ("Der Server hat die Adresse 192.168.100.200.", "The server has the address 192.168.100.200.", ("de", "en")),
    ("Nimm Fassung 10.15.100 für 1.200.100.200 Euro.", "Take 10.15.100 for 1,200,100,200 euros.", ("de", "en")),
    ("Use the sizes 1,10,100 here.", "Nimm hier die Größen 1,10,100.", EN_DE),
    ('He has a 27" screen.', "Er hat einen 27-Zoll-Bildschirm.", EN_DE),
    ("He pays €15 in Europe.", "Er zahlt 15 Euro in Europa.", EN_DE),
    ("It has 150,000 rooms.", "इसमें १,५०,००० कमरे हैं।", ("en", "hi")),
    ("Prices rose by 50% today.", "Fiyatlar bugün %50 arttı.", ("en", "tr")),
    ("Prices rose by 50% today.", "ارتفعت الأسعار بنسبة ٥٠٪ اليوم.", ("en", "ar")),
    ("Prices rose by 50% today.", "今天价格上涨了百分之五十。", ("en", "zh")),
    ("It costs $25 or £20.", "それは25ドルか20ポンドです。", ("en", "ja")),
    ("He lives in house No. 15.", "Он живёт в доме № 15.", ("en", "ru")),
    ("Il habite au n° 15.", "He lives at number 15.", ("fr", "en")),
    ('הוא גר בארה"ב עם ד״ר כהן.', "He lives in the US with Dr Cohen.", ("he", "en")),
    ("Ո՞ւր ես գնում։", "Where are you going?", ("hy", "en")),
    ("ང་བོད་པ་ཡིན།", "I am Tibetan.", ("bo", "en")),
    ("It costs €15 & 2.5%.", "To płaći 15 € a 2,5 %.", ("en", "hsb")),
    ("He has \U00010d41 hens.", "Er hat \U00010d41 Hennen.", EN_DE),
]


@pytest.mark.parametrize(("source", "translation", "languages"), RIGHT)
def test_a_right_translation_passes_and_is_left_alone(source, translation, languages):
    assert check(source, translation, languages).flaws == ()
    [result] = through_the_stages([source], [translation], languages)
    assert (result.text.split(), result.notices) == (translation.split(), ())


@pytest.mark.parametrize(
    ("source", "translation", "flaws"),
    [
        ("We close at 5 am.", "Wir schließen um 17 Uhr.", [Missing("5"), Added("17")]),
        ("It cost 5 billion.", "Es kostete 5 Billionen.", [Missing("5"), Added("5")]),
        ("It cost 5 million.", "Es kostete 5 Euro.", [Missing("5"), Added("5")]),
        ("He has 2,000 hens.", "Er hat 2,000 Hennen.", [Missing("2,000"), Added("2,000")]),
        ("Wait for .5 hours.", "Warte 5 Stunden.", [Missing(".5"), Added("5")]),
        ("He has 7 hens.", "Er hat siebenhundert Hennen.", [Missing("7")]),
        (f"Dial {10**30 + 1}.", f"Wähle {10**30}.", [Missing(str(10**30 + 1)), Added(str(10**30))]),
        ("He has 8 hens.", "Er hat 8 und 8 Hennen.", [Added("8")]),
        ("It is -15 °C.", "Es hat 15 C.", [Missing("-15"), Missing("°")]),
        ("It costs €35.", "Es kostet 35 $.", [Missing("€"), Added("$")]),
        ("He pays €15 in Europe.", "Er zahlt 15 in Europa.", [Missing("€")]),
        ('He has a 27" screen.', "Er hat 27 Bildschirme.", [Missing('"')]),
        ("Greet &&dog&& and cat%%.", "Grüße &&Hund&& und Kater%%.", [Missing("&&dog&&"), Missing("cat%%")]),
        ("Add 5% to 15-30%.", "Gib 5 zu 15-30 % dazu.", [Missing("%")]),
        ("Eat ½ of it.", "Iss davon.", [Missing("½")]),
        ("Tea & cake and jam.", "Tee Kuchen und Mus.", [Missing("&")]),
        ('A "dog" (big) runs.', "Ein Hund (groß rennt.", [Missing('"'), Missing('"'), Missing(")")]),
        ("Greet ⟦dog⟧ and %1.", "Grüße ⟦Hund⟧ und.", [Missing("⟦dog⟧"), Missing("%1")]),
        ("Sender: Ann Miller", "Von:", [UnusualLength(0.22)]),
        ("A dog runs.", ".", [UnusualLength(0)]),
        ("A dog runs through the park and a cat sits on the wall.", "Ein Hund.", [UnusualLength(0.16)]),
        ("A very big dog runs.", "Ein Hund Hund Hund rennt.", [Repetition("Hund")]),
        ("Two men are in New York.", "Zwei Männer in New York in New York.", [Repetition("in New York")]),
        ("The dog runs to the old mill.", "The dog runs to the old mill.", [Untranslated()]),
    ],
)
def test_a_wrong_translation_fails(source, translation, flaws):
    assert list(check(source, translation, EN_DE).flaws) == flaws


@pytest.mark.parametrize(
    ("source", "translation", "flaws"),
    [
        ("桥建于二零三一年。", "The bridge was built in 2013.", [Added("2013")]),
        ("来了五点二亿人。", "52 million people came.", [Added("52")]),
        ("他生于19世纪90年代。", "He was born in the 1990s.", [Missing("90"), Added("1990")]),
    ],
)
def test_a_wrong_value_of_a_chinese_number_fails(source, translation, flaws):
    assert list(check(source, translation, ZH_EN).flaws) == flaws


def test_a_number_gets_the_targets_format_but_is_never_overwritten_or_added():
    cases = {
        "He has 2,000 hens of 1.250 kg.": ("Er hat 2,000 Hennen von 1.250 kg.", "Er hat 2.000 Hennen von 1,250 kg."),
        "It lifts 12,500.75 kg.": ("Es hebt 12,500.75 kg.", "Es hebt 12.500,75 kg."),
        "He has 41 hens.": ("Er hat 14 Hennen.", "Er hat 14 Hennen."),
        "He has 42 hens.": ("Er hat Hennen.", "Er hat Hennen."),
    }
    written, expected = zip(*cases.values(), strict=True)
    results = through_the_stages(list(cases), written, EN_DE)
    assert tuple(result.text for result in results) == expected
    assert [result.notices for result in results] == [(), (), (Missing("41"), Added("14")), (Missing("42"),)]


@pytest.mark.parametrize(("stem", "languages"), [("wmt-zhen/newstest2018", ZH_EN), ("train-ende/newstest2018", EN_DE)])
def test_human_translations_keep_their_digits(shared_data, stem, languages):
    pairs = zip(*read_aligned(*(str(shared_data / f"{stem}.{each}.gz") for each in languages)), strict=True)
    sources, references = zip(*[pair for pair in pairs if any(map(str.isdecimal, pair[0]))][:200], strict=True)
    results = through_the_stages(sources, references, languages)
    assert sum(map(has_digits_of, references, (result.text for result in results))) >= 196


@pytest.mark.parametrize(
    ("line", "expected", "notices"),
    [
        ("A cat sees 12,500.75 dogs.", "Ein Kater sieht 12.500,75 Hunde.", ()),
        ("A cat sees Tom 311.25 and 250.5 dogs.", "Ein Kater sieht Tom 311.25 und 250,5 Hunde.", ()),
        ("<td>1,250</td>\t3.11\tA cat", "<td>1.250</td>\t3.11\tEin Kater", ()),
        ("A cat sees -150 °C and €350.", "Ein Kater sieht -150 °C und €350.", ()),
        ("A cat sees &&dog&& and hat&&.", "Ein Kater sieht &&dog&& und hat&&.", ()),
        ("A cat sees [§dog§] and <^hat^>.", "Ein Kater sieht [§dog§] und <^hat^>.", ()),
        ("A cat sees Москва река.", "Ein Kater sieht Москва река.", (Copied("Москва река"),)),
        ("猫が走る。", "猫が走る。", (Copied("猫が走る"),)),
    ],
)
def test_what_a_model_cannot_carry_is_carried_for_it(line, expected, notices):
    [result] = scripted_translator().translate_requests([Request(line)])
    assert (result.text, result.notices) == (expected, notices)


def rewriting(rewrite):
    """A scripted translator whose hypotheses are `rewrite(its text, the search's config)`."""
    translator = scripted_translator()
    search = translator.engine.search

    def rewritten(sources, keys, config, batch_tokens):
        texts = (TOKENIZER.decode(best.ids) for [best] in search(sources, keys, config, batch_tokens))
        return [rewrite(text, config) for text in texts]

    translator.engine.search = rewritten
    return translator


def hypothesis(text, capped=False):
    return Hypothesis(-len(text), TOKENIZER.encode([text])[0], capped)


def test_the_beam_is_looked_through_before_anything_is_put_back():
    translator = rewriting(lambda text, config: [hypothesis(text.replace("€", "")), hypothesis(text)][: config.n_best])
    [result] = translator.translate_requests([Request("A cat sees 12 €.")])
    assert (result.text, result.notices, len(translator.engine.seen)) == ("Ein Kater sieht 12 €.", (), 2)
    [best] = translator.translate_requests([Request("A cat sees 12 €.")], SearchConfig(beam=2, n_best=2))
    assert best.text == result.text and best.alternatives[0].notices == (Missing("€"),)


def test_runners_up_spare_a_search_and_the_other_failures_share_one():
    def beam(text, config):
        written = (
            ["Der Hund."] * 2 if len(text) > 70 else [text.replace("€", "").replace(")", ""), text.replace(")", "")]
        )
        return [hypothesis(each) for each in written[: config.most_hypotheses]]

    translator, sizes = rewriting(beam), []
    search = translator.engine.search
    translator.engine.search = lambda sources, *rest: sizes.append(len(sources)) or search(sources, *rest)
    lines = ["A cat sees 12 €.", "A cat (the white cat) runs.", LONG]
    found = translator.translate(lines, beam=2)
    assert found == ["Ein Kater sieht 12 €.", "Ein Kater (der weiß Kater) rennt.", LONG_IN_GERMAN]
    assert sizes == [3, 3]  # The second has the line without its brackets, and the long one's halves.


def test_an_inch_mark_stays_with_its_number():
    translator = rewriting(lambda text, _: [hypothesis(text.replace(' "', ""))])
    [result] = translator.translate_requests([Request('A cat sees a 27" dog.')])
    assert (result.text, result.notices) == ('Ein Kater sieht ein 27" Hund.', ())


def test_brackets_that_no_hypothesis_has_are_put_back_with_a_notice():
    translator = rewriting(lambda text, _: [hypothesis(text.replace(")", ""))])
    [result] = translator.translate_requests([Request("A cat (the white cat) runs.")])
    assert (result.text, result.notices) == ("Ein Kater (der weiß Kater) rennt.", (LeftOut("( )"),))


LONG = "The white dog sees the white cat and a dog runs, the cat sees a white dog and the white cat runs."
LONG_IN_GERMAN = (
    "Der weiß Hund sieht der weiß Kater und ein Hund rennt, der Kater sieht ein weiß Hund und der weiß Kater rennt."
)


def test_a_sentence_past_the_trained_length_is_cut_between_clauses():
    translator = replace(scripted_translator(), trained_length=16)
    [result] = translator.translate_requests([Request(LONG)])
    assert (result.text, result.notices) == (LONG_IN_GERMAN, (TranslatedInParts(16),))
    assert translator.engine.seen == [LONG[:48], LONG[49:]]
    assert translator.translate_requests([Request(LONG, split=False)])[0].notices == ()


@pytest.mark.parametrize("capped", [True, False])
def test_a_translation_that_runs_on_or_breaks_off_is_searched_in_parts(capped):
    def lost(text, _):
        return [hypothesis(text) if len(text) < 70 else hypothesis(text if capped else "Der Hund.", capped)]

    [result] = rewriting(lost).translate_requests([Request(LONG)])
    assert result.text == LONG_IN_GERMAN and [type(notice) for notice in result.notices] == [TranslatedInParts]


@pytest.mark.parametrize("protect", [True, False])
def test_nothing_longer_than_max_length_reaches_the_model(protect):
    translator, lengths = scripted_translator(max_length=20), []
    engine = translator.engine
    search, evidence = engine.search, engine.evidence
    engine.search = lambda sources, *rest: lengths.extend(map(len, sources)) or search(sources, *rest)
    engine.evidence = lambda pairs, size: lengths.extend(len(pair[0]) for pair in pairs) or evidence(pairs, size)
    numbers = ",".join(map(str, range(300)))
    lines = [f"A dog sees {text} and runs." for text in (f"data=[{numbers}]", numbers, "é" * 70, "a <b>dog</b> " * 40)]
    results = translator.translate_requests([Request(line, protect=protect, links=True) for line in lines])
    assert max(lengths) <= 20 and not any(CutShort() in result.notices for result in results)
    assert not protect or all(numbers in result.text for result in results[:2])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = unpack(SECOND, tmp_path_factory.mktemp("stored")) / "runs/many/model"
    return Translator.load(folder, precision="fp32").towards("en", "de")


SIGNS = "#$%&*+/<=>@\\^_`|~§¶†•±×÷¬°€£¥₹¤∑√∞≈≠※‰"
SYMBOLS = SIGNS + "½²→⇒♪★"  # A word between two of these is ornamented, and no placeholder.
PAIRS = "()", "[]", "{}", "<>", "⟦⟧", "⟨⟩", "【】", "《》", "（）"


def made_up(random):
    """Its pieces, each of which must come back, and the text."""
    name, (opening, closing) = "".join(random.choices(string.ascii_letters, k=4)), random.choice(PAIRS)
    sign, other = random.choices(SIGNS, k=2)
    placeholders = f"{sign}{other}{name}{other}{sign}", f"{opening}{sign}{name}{sign}{closing}", f"{name}{sign}{sign}"
    placeholder, symbol = random.choice(placeholders), random.choice(SYMBOLS)
    choices = [([symbol], symbol), ([opening, closing], f"{opening}the old dog{closing}")]
    return random.choice([*choices, ([placeholder.strip("()（）")], placeholder)])


@pytest.mark.parametrize("is_trained", [False, True])
def test_arbitrary_symbols_come_back_or_are_named_in_a_notice(trained, is_trained):
    random, cases = Random(1), []
    untrained = translator_of(talkative_model(vocab_size=TOKENIZER.vocab_size), TOKENIZER)
    for source, _ in grammar_pairs(40 if is_trained else 10):
        words, (pieces, text) = source.split(), made_up(random)
        words.insert(random.randrange(len(words)), text)
        cases.append((" ".join(words), pieces))
    results = (trained if is_trained else untrained).translate_requests([Request(line) for line, _ in cases])
    for (line, pieces), result in zip(cases, results, strict=True):
        named = [notice.text for notice in result.notices if isinstance(notice, Missing)]
        for piece in pieces:
            names = {piece, piece.replace("*", "").replace("_", "") or piece}  # Emphasis is markup, and kept apart.
            assert piece in result.text or any(name in text for name in names for text in named), line


def translated_with(translator, lines, *pairs):
    glossary = Glossary([Term(*pair) for pair in pairs])
    return translator.translate_requests([Request(line, glossary=glossary) for line in lines])


def test_the_words_around_a_term_are_the_models_whatever_the_batch(trained):
    lines = ["The king sees a cat.", "A cat finds the old man.", "The fox sees a king."]
    together = translated_with(trained, lines, ("cat", "Vogel"), ("cat", "Fuchs"))
    alone = [translated_with(trained, [line], ("cat", "Vogel"), ("cat", "Fuchs"))[0] for line in lines]
    assert [result.text for result in together] == [result.text for result in alone]
    assert all(("Vogel" in each.text or "Fuchs" in each.text) and not each.notices for each in together[:2])


def test_a_term_that_the_model_cannot_write_is_put_in_and_a_noun_for_a_verb_is_not(trained):
    [unknown] = translated_with(trained, ["The king sees a cat."], ("cat", "Mieze"))
    assert (unknown.text, unknown.notices) == ("Der König sieht einen Mieze.", (InsertedTerm(Term("cat", "Mieze")),))
    [noun] = translated_with(trained, ["The king sees a cat."], ("sees", "Vogel"))
    assert (noun.text, noun.notices) == ("Der König sieht einen Kater.", (UnlikelyTerm(Term("sees", "Vogel")),))


@pytest.mark.parametrize(
    ("forced", "expected"),
    [("Eine Mieze rennt.", "Eine Mieze rennt."), ("Eine Mieze sieht.", "Ein Mieze rennt.")],
)
def test_a_costly_term_may_inflect_the_words_around_it_but_not_rewrite_them(forced, expected):
    translator = scripted_translator()
    translator.engine.search_constrained = lambda *_: [[hypothesis(forced)._replace(log_probability=-30.0)]]
    [result] = translated_with(translator, ["A cat runs."], ("cat", "Mieze"))
    assert (result.text, result.notices) == (expected, (InsertedTerm(Term("cat", "Mieze")),))


def test_the_log_probability_is_the_models_own(trained):
    lines = ["The king sees a cat.", "A bird loves the small king."]
    for protect in (True, False):
        results = trained.translate_requests([Request(line, protect=protect) for line in lines], SearchConfig(beam=2))
        scored = trained.score(lines, [result.text for result in results])
        assert [each.log_probability for each in results] == pytest.approx([total for total, _ in scored], abs=1e-3)
