"""CTranslate2 and transformers on our exports, called as their own manuals show, with nothing of raymt in between."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import sentencepiece

Decoder = Callable[[list[str], int], list[str]]  # Lines and the beam's width.


def ctranslate2_decoder(export: Path, threads: int, streams: int = 1) -> Decoder:
    import ctranslate2

    split = {"inter_threads": streams, "intra_threads": threads // streams}
    translator = ctranslate2.Translator(str(export), "cpu", compute_type="float32", **split)
    pieces = sentencepiece.SentencePieceProcessor(str(export / "tokenizer.model"))
    own = export / "source_tokenizer.model"
    source_pieces = sentencepiece.SentencePieceProcessor(str(own)) if own.exists() else pieces

    def translate(lines: list[str], beam: int) -> list[str]:
        sources = source_pieces.encode(lines, out_type=str)
        options = {"max_batch_size": 2048, "batch_type": "tokens", "max_decoding_length": max(map(len, sources)) + 50}
        results = translator.translate_batch(sources, beam_size=beam, length_penalty=0.6, **options)
        return [pieces.decode(result.hypotheses[0]) for result in results]

    return translate


def transformers_decoder(export: Path, batch_size: int = 32) -> Decoder:
    """In batches of similar length, stopping as soon as a sentence has its beams."""
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    model: Any = AutoModelForSeq2SeqLM.from_pretrained(export)
    tokenizer: Any = AutoTokenizer.from_pretrained(export)

    def translate(lines: list[str], beam: int) -> list[str]:
        order, found = (
            sorted(range(len(lines)), key=lambda index: len(tokenizer.tokenize(lines[index]))),
            dict[int, str](),
        )
        options = {"early_stopping": True, "length_penalty": 0.6} if beam > 1 else {}
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            batch = tokenizer([lines[row] for row in rows], return_tensors="pt", padding=True)
            ids = model.generate(**batch, num_beams=beam, max_length=batch["input_ids"].size(1) + 50, **options)
            found.update(zip(rows, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
        return [found[index] for index in range(len(lines))]

    return translate
