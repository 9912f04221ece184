"""A Marian model's directions: from the languages of its label, into those of its tags."""

from itertools import product
from typing import Any

from model.text.directions import Directions, language_of
from model.text.segmenting import LANGUAGE_CODE
from model.text.tokenizer import Tokenizer
from pipeline.formats.languages import usual_code

UNKNOWN_LANGUAGE = "und"
GROUPS = {  # As OPUS-MT's first models were labelled, without the regional variants.
    "ROMANCE": "fr+es+pt+it+ro+ca+gl+oc+wa+frp+rm+lld+fur+lij+lmo+lad+an+mwl+co+nap+scn+vec+sc+la",
    "NORTH_EU": "de+nl+fy+af+da+fo+is+no+nn+sv",
    "SCANDINAVIA": "da+fo+is+no+nn+sv",
    "NORWAY": "nb+nn",
    "CELTIC": "ga+cy+br+gd+kw+gv",
    "SAMI": "se+sma+smj+smn+sms",
}


def marian_directions(settings: dict[str, Any], tokenizer: Tokenizer) -> Directions:
    source, target = (usual_code(settings.get(key) or UNKNOWN_LANGUAGE) for key in ("source_lang", "target_lang"))
    sources = GROUPS.get(source, source).split("+")
    tags = [piece[1:] for piece in tokenizer.source.vocabulary() if LANGUAGE_CODE.fullmatch(piece, 1)]
    tagged = len(tags) > 1
    targets = list(map(language_of, tags)) if tagged else [target]
    if len(sources) == 1 and not tagged:
        return Directions.one((source, target))
    return Directions(tuple(product(sources, targets)), tagged, label=(source, target))
