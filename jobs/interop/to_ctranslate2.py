"""Export to CTranslate2. The folder reads and writes SentencePiece pieces, and adds the end token itself."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from model.description import read_description, read_directions, read_traits
from model.errors import UserError
from model.folder import load_folder
from model.layers import Residual
from model.text.glossary import GLOSSARY

from .ctranslate2_engine import DESCRIPTION, FORMAT_VERSION
from .weights import POSITIONS, new_folder, require, uneven_heads


@torch.no_grad()
def export_ctranslate2(folder: Path, out: Path, int8: bool = False) -> None:
    specs = require("ctranslate2").specs
    model, tokenizer = load_folder(folder)
    config, rotary = model.config, model.config.positions == "rotary"
    if in_the_way := uneven_heads(config):
        raise UserError(f"CTranslate2 cannot express {' and '.join(in_the_way)}. Use raymt's own decoder.")
    options: dict[str, Any] = {"num_heads": config.heads, "pre_norm": config.norm == "pre"}
    options["activation"] = specs.Activation[config.activation.upper()]
    if rotary:
        options |= {"rotary_dim": config.key_width, "rotary_interleave": False}
    encoder = specs.TransformerEncoderSpec(config.encoder_layers, **options)
    decoder = specs.TransformerDecoderSpec(config.decoder_layers, **options)

    # Left without a table, CTranslate2 would add its own, which differs; its encoder always adds one.
    table = model.added_positions(torch.arange(max(POSITIONS, 2 * config.max_length))).numpy()
    encoder.position_encodings.encodings = table * 0 if rotary else table
    if not rotary:
        decoder.position_encodings.encodings = table
    encoder.embeddings[0].weight = (model.source_embedding or model.embedding).weight.numpy()
    decoder.embeddings.weight, decoder.projection.weight = model.embedding.weight.numpy(), model.output_weight.numpy()
    if model.output_bias is not None:
        decoder.projection.bias = model.output_bias.numpy()

    stacks: list[tuple[Any, Any, nn.Module]] = [
        (encoder, model.encoder, model.encoder_norm),
        (decoder, model.decoder, model.decoder_norm),
    ]
    for stack, layers, final_norm in stacks:
        if isinstance(final_norm, nn.LayerNorm):
            _copy_norm(stack.layer_norm, final_norm)
        for theirs, ours in zip(stack.layer, layers, strict=True):
            own, feed_forward = ours.self_attention, ours.feed_forward
            _copy(
                theirs.self_attention, ours.around_self, theirs.self_attention.linear, [own.query_key_value, own.output]
            )
            linears = [theirs.ffn.linear_0, theirs.ffn.linear_1]
            _copy(theirs.ffn, ours.around_feed_forward, linears, [feed_forward.expand, feed_forward.contract])
            if stack is decoder:
                cross = ours.cross_attention
                _copy(
                    theirs.attention,
                    ours.around_cross,
                    theirs.attention.linear,
                    [cross.query, cross.key_value, cross.output],
                )

    quantized = _linears(encoder, decoder) if int8 else []
    for linear in quantized:
        _quantize(linear)

    spec, pieces = specs.TransformerSpec(encoder, decoder), tokenizer.vocabulary()
    spec.register_source_vocabulary(tokenizer.source.vocabulary())
    spec.register_target_vocabulary(pieces)
    spec.config.unk_token, spec.config.eos_token = pieces[tokenizer.unknown_id], pieces[tokenizer.end_id]
    spec.config.bos_token = spec.config.decoder_start_token = pieces[tokenizer.start_id]
    spec.config.add_source_eos, spec.config.layer_norm_epsilon = True, 1e-5
    spec.validate()
    scales = [linear.weight_scale for linear in quantized]
    spec.optimize()  # Stores equal tensors once. CTranslate2 cannot always load scales stored so.
    for linear, scale in zip(quantized, scales, strict=True):
        linear.weight_scale = scale
    with new_folder(out) as partial:
        spec.save(str(partial))
        for name, content in tokenizer.all_files.items():
            (partial / name).write_bytes(content)
        if (folder / GLOSSARY).is_file():
            shutil.copy(folder / GLOSSARY, partial)
        description: dict[str, Any] = {"format_version": FORMAT_VERSION, "max_length": config.max_length}
        description |= read_directions(folder).description() | read_traits(folder).description()
        if licence := read_description(folder)[1].get("licence"):
            description["licence"] = licence
        (partial / DESCRIPTION).write_text(json.dumps(description))


def _linears(encoder: Any, decoder: Any) -> list[Any]:
    found = [decoder.projection, *(linear for layer in decoder.layer for linear in layer.attention.linear)]
    for layer in (*encoder.layer, *decoder.layer):
        found += [*layer.self_attention.linear, layer.ffn.linear_0, layer.ffn.linear_1]
    return found


def _quantize(linear: Any) -> None:
    """To ±63 rather than CTranslate2's ±127. AVX2 adds pairs of products in 16 bits, which larger weights overflow."""
    linear.weight_scale = 63 / np.abs(linear.weight).max(axis=1).clip(min=1e-6)
    linear.weight = np.rint(linear.weight * linear.weight_scale[:, None]).astype(np.int8)


def _copy(sublayer: Any, residual: Residual, theirs: list[Any], ours: list[nn.Linear]) -> None:
    _copy_norm(sublayer.layer_norm, residual.norm)
    for spec, linear in zip(theirs, ours, strict=True):
        spec.weight, spec.bias = linear.weight.numpy(), linear.bias.numpy()


def _copy_norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = norm.weight.numpy(), norm.bias.numpy()
