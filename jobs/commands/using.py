"""Commands that take a trained model: those that show or export one, and the list of them all."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from model.errors import UserError

from ..console import log
from .evaluating import compare, evaluate
from .options import From, Model, To, lasting
from .translating import align, score, translate


def attention(
    model: Model,
    sentence: Annotated[str, typer.Argument(metavar="SENTENCE")],
    output: Annotated[
        str, typer.Option("-o", "--output", "--out", metavar="FILE", callback=lasting)
    ] = "attention.html",
    from_language: From = None,
    to: To = None,
) -> None:
    """Draw every layer and head of the three attentions into one HTML page."""
    from ..loading.models import load_translator
    from ..translating.attention_page import attention_page
    from ..translating.text_io import as_utf8, write_lines

    translator = load_translator(model, "fp32").towards(from_language, to)
    write_lines([attention_page(translator, as_utf8(sentence))], output)
    log.info(f"Wrote {output}")


def export(
    model: Model,
    to: Annotated[Literal["ctranslate2", "transformers"], typer.Option()],
    out: Annotated[str, typer.Option(metavar="DIR", callback=lasting, help="A new folder.")],
    int8: Annotated[bool, typer.Option("--int8", help="Quantize the weights, for CTranslate2.")] = False,
) -> None:
    """Write the model for CTranslate2, or as a Marian model for transformers."""
    from ..export.to_ctranslate2 import export_ctranslate2
    from ..export.to_transformers import export_transformers
    from ..loading.models import open_model

    if int8 and to != "ctranslate2":
        raise UserError("--int8 needs --to ctranslate2.")
    with open_model(model) as folder:
        if to == "ctranslate2":
            export_ctranslate2(folder, Path(out), int8)
        else:
            export_transformers(folder, Path(out))
    log.info(f"Wrote {out}")


COMMANDS = translate, align, score, evaluate, compare, attention, export
