"""Small models that `transformers` builds, laid out as the repositories of M2M-100 and NLLB are."""

import io
import json

import sentencepiece
import torch
from small_corpora import grammar_pairs

PAIRS = grammar_pairs(400)
RUSSIAN = ["Собака спит в саду.", "Кошка видит собаку в доме.", "Дети играют в большом саду."]  # Model-written.
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
CODES = {"m2m": {"en": "en", "de": "de"}, "nllb": {"en": "eng_Latn", "de": "deu_Latn"}}


def _pieces(folder):
    written, sentences = io.BytesIO(), [sentence for pair in PAIRS for sentence in pair] + RUSSIAN * 20
    options = {"model_type": "bpe", "vocab_size": 600, "character_coverage": 1.0, "num_threads": 1, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(sentences), model_writer=written, **options)
    (folder / "sentencepiece.bpe.model").write_bytes(written.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())


def _m2m_tokenizer(folder):
    """Its table has an order of its own, a character that SentencePiece lacks, and not every piece that it has."""
    from transformers import M2M100Tokenizer

    model = _pieces(folder)
    pieces = model.id_to_piece([*range(3, 600)])
    final = {piece for pair in PAIRS for sentence in pair for piece in model.encode(sentence, out_type=str)}
    only_merged = next(piece for piece in pieces if piece not in final and piece.isascii() and len(piece) > 1)
    table = [*SPECIAL, *sorted({*pieces, "ŋ"} - {only_merged})]
    (folder / "vocab.json").write_text(json.dumps({piece: index for index, piece in enumerate(table)}))
    M2M100Tokenizer(str(folder / "vocab.json"), str(folder / "sentencepiece.bpe.model")).save_pretrained(folder)
    return len(table) + 100 + 8  # The languages, and made-up words.


def _nllb_tokenizer(folder):
    from sentencepiece.sentencepiece_model_pb2 import ModelProto
    from tokenizers.normalizers import Precompiled
    from transformers import NllbTokenizer
    from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

    model = _pieces(folder)
    pieces = model.id_to_piece([*range(3, 600)])
    table = {piece: index for index, piece in enumerate([*SPECIAL, *pieces, *FAIRSEQ_LANGUAGE_CODES, "<mask>"])}
    halves = [(piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece))]
    tokenizer = NllbTokenizer(table, [pair for pair in halves if set(pair) <= table.keys()])
    normalizer = ModelProto.FromString(model.serialized_model_proto()).normalizer_spec
    tokenizer.backend_tokenizer.normalizer = Precompiled(normalizer.precompiled_charsmap)
    tokenizer.save_pretrained(folder)
    return len(table) + 2  # The real one too has two rows without a token.


def write_m2m(folder, kind, width=32, prepare=None):
    """The weights are random unless `prepare(model, tokenizer)` trains them. NLLB's are in shards, like its 3.3B."""
    from transformers import AutoTokenizer, M2M100Config, M2M100ForConditionalGeneration

    folder.mkdir(parents=True)
    rows = _m2m_tokenizer(folder) if kind == "m2m" else _nllb_tokenizer(folder)
    sizes = {"layers": 2, "ffn_dim": 2 * width, "attention_heads": 4, "layerdrop": 0.0}
    settings = {f"{stack}_{key}": value for stack in ("encoder", "decoder") for key, value in sizes.items()}
    torch.manual_seed(0)
    config = M2M100Config(vocab_size=rows, d_model=width, dropout=0.0, attention_dropout=0.0, **settings)
    model = M2M100ForConditionalGeneration(config)
    config.save_pretrained(folder)
    if prepare:
        prepare(model, AutoTokenizer.from_pretrained(folder))
    else:
        with torch.no_grad():
            for name, tensor in model.named_parameters():
                tensor.add_(torch.randn_like(tensor) * (0.05 if "shared" in name else 0.3))
    weights = model.state_dict()
    if kind == "m2m":
        torch.save(weights, folder / "pytorch_model.bin")
        return folder
    shards = {name: f"pytorch_model-0000{1 + index % 2}-of-00002.bin" for index, name in enumerate(weights)}
    for shard in set(shards.values()):
        torch.save({name: weights[name] for name in weights if shards[name] == shard}, folder / shard)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shards}))
    return folder
