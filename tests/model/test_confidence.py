"""Every result has a confidence from 0 to 1. The sentences are model-written."""

from dataclasses import replace

import pytest
from scripted_translator import ScriptedEngine, scripted_translator

from model.calibration import Calibration
from model.search.engine import SearchConfig
from model.text.directions import Directions
from model.translate.confidence import rated
from model.translate.requests import Copied, Missing, ModelFault, Request, Result, TranslatedInParts

SOURCE = "Yesterday Anna saw a dog."
RESULT = Result(("Gestern sah Anna einen Hund.",), log_probability=-5.0)
USUAL = Calibration()


def confidence(calibration=USUAL, source=SOURCE, **changes):
    return rated(replace(RESULT, **changes), source, calibration).confidence


def test_what_speaks_against_a_translation_lowers_its_confidence():
    assert 0 < confidence(log_probability=-20.0) < confidence() < confidence(log_probability=-1.0) < 1
    assert confidence(content=("Anna sah ihn .",), log_probability=-2.5) < confidence()  # As probable for each letter.
    assert confidence(content=("Gestern sah Anne einen Hund.",)) < confidence()
    assert confidence(notices=(Missing("7"),)) < confidence(notices=(TranslatedInParts(50),)) < confidence()
    assert confidence(notices=(Missing("7"), Missing("8"))) == confidence(notices=(Missing("7"),))


def test_a_chinese_character_counts_as_several_letters():
    assert confidence(content=("昨天安娜看见了一只狗。",)) == pytest.approx(confidence(), abs=0.1)


@pytest.mark.parametrize("log_probability", [-1e-30, -1e30])
@pytest.mark.parametrize(("source", "translation"), [("", ""), ("A", "Hund " * 9000), ("Dog " * 9000, "")], ids=len)
def test_it_stays_between_0_and_1(source, translation, log_probability):
    assert 0 <= confidence(source=source, content=(translation,), log_probability=log_probability) <= 1


def test_what_needs_no_model_is_sure_and_what_it_could_not_read_is_not():
    results = scripted_translator().translate_requests(map(Request, ["", "{name}", "The dog runs."]))
    assert [result.confidence == 1 for result in results] == [True, True, False]
    assert confidence(log_probability=0.0, notices=(Copied("собака"),)) == 0


def test_a_model_without_probabilities_claims_nothing():
    assert confidence(None, log_probability=0.0) == 0.5 > confidence(None, notices=(Missing("7"),))
    assert confidence(None, notices=(ModelFault("refused"),)) == 0


class Doubting(ScriptedEngine):
    def search(self, sources, keys, config, batch_tokens):
        found = super().search(sources, keys, config, batch_tokens)
        return [[best, best._replace(score=-9.0, ids=best.ids[1:])] for [best] in found]


@pytest.mark.parametrize("protect", [True, False])
def test_each_alternative_has_its_own(protect):
    translator = replace(scripted_translator(), engine=Doubting(100))
    [result] = translator.translate_requests([Request("The dog runs.", protect=protect)], SearchConfig(n_best=2))
    assert 0 < result.alternatives[0].confidence < result.confidence < 1


def test_each_direction_has_its_own_calibration_and_a_pivot_adds_its_doubt():
    translator = scripted_translator(Directions((("en", "de"), ("de", "fr"), ("de", "it"))))
    translator = replace(translator, calibrations={"de-it": Calibration(bias=-3.0)})
    requests = [Request("Tom.", *direction) for direction in (("de", "fr"), ("de", "it"), ("en", "fr"))]
    usual, calibrated, through_pivot = (result.confidence for result in translator.translate_requests(requests))
    assert calibrated < usual and through_pivot < usual
