"""Random Marian models that `transformers` builds and saves, laid out as OPUS-MT's are."""

import io
import json

import sentencepiece
import torch
from small_corpora import grammar_pairs

PAIRS = grammar_pairs(400)


def write_marian(folder, separate=False, codes=(), label=("eng", "deu"), **changes):
    """Two unigram models, pieces numbered by another table with the padding token last, swish, and a bias."""
    from transformers import MarianConfig, MarianMTModel, MarianTokenizer

    folder.mkdir(parents=True)
    sides = []
    for name, sentences in zip(("source", "target"), zip(*PAIRS, strict=True), strict=True):
        written = io.BytesIO()
        options = {"vocab_size": 150, "character_coverage": 1.0, "num_threads": 1, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(sentences), model_writer=written, **options)
        (folder / f"{name}.spm").write_bytes(written.getvalue())
        sides.append(sentencepiece.SentencePieceProcessor(model_proto=written.getvalue()).id_to_piece([*range(3, 150)]))
    tables = {"vocab": sides[0], "target_vocab": sides[1]} if separate else {"vocab": [*sides[0], *sides[1], *codes]}
    for name, pieces in tables.items():
        pieces = ["</s>", "<unk>", *sorted(set(pieces)), "<pad>"]
        (folder / f"{name}.json").write_text(json.dumps({piece: index for index, piece in enumerate(pieces)}))
    files = [str(folder / name) for name in ("source.spm", "target.spm", *(f"{table}.json" for table in tables))]
    MarianTokenizer(*files, source_lang=label[0], target_lang=label[1], separate_vocabs=separate).save_pretrained(
        folder
    )

    size, last = len(pieces), len(pieces) - 1
    settings = {
        "vocab_size": size, "decoder_vocab_size": size, "d_model": 32, "encoder_layers": 2, "decoder_layers": 1,
        "encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "encoder_attention_heads": 4, "decoder_attention_heads": 4,
        "activation_function": "swish", "scale_embedding": True, "max_position_embeddings": 512, "eos_token_id": 0,
        "pad_token_id": last, "decoder_start_token_id": last, "share_encoder_decoder_embeddings": not separate,
    }  # fmt: skip
    torch.manual_seed(0)
    model = MarianMTModel(MarianConfig(**settings | changes)).eval()
    with torch.no_grad():
        for name, tensor in (*model.named_parameters(), ("bias", model.final_logits_bias)):
            if "embed_positions" not in name:
                tensor.add_(torch.randn_like(tensor) * 0.1)
    model.save_pretrained(folder)
    return folder
