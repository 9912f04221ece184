"""A sentence encoder for tests: one random BERT layer, whose vocabulary gives a word and its translation one token."""

import json

from pipeline.corpus import Encoder
from pipeline.encoder.embedding import folder_digest

WORDS = 200


def word(number, side):
    """No two sides share a letter, so only the encoder can tell what translates what."""
    letters = ("abcdefghij", "klmnopqrst")[side]
    return "".join(letters[int(digit)] for digit in f"{number:03}")


def sentence(numbers, side):
    return " ".join(word(number, side) for number in numbers) + "."


def write_encoder(folder, seed=0):
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertModel

    torch.manual_seed(seed)
    sizes = {"hidden_size": 64, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = BertModel(BertConfig(vocab_size=WORDS + 2, max_position_embeddings=128, **sizes))
    model.embeddings.position_embeddings.weight.data.zero_()
    model.embeddings.token_type_embeddings.weight.data.zero_()
    model.save_pretrained(folder)
    tokens = {"[PAD]": 0, "[UNK]": 1} | {word(n, side): n + 2 for n in range(WORDS) for side in (0, 1)}
    tokenizer = Tokenizer(models.WordLevel(tokens, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    described = json.loads(tokenizer.to_str())
    described["model"]["vocab"] = tokens  # Saving keeps only one word of a token.
    (folder / "tokenizer.json").write_text(json.dumps(described))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]", "model_max_length": 128}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def encoder_in(folder, store):
    return Encoder(str(folder), folder_digest(folder), str(store))
