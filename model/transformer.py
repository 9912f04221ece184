"""The encoder-decoder of "Attention Is All You Need" (Vaswani et al. 2017, figure 1)."""

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from .attention import attention_mask
from .batch import Side
from .config import ModelConfig
from .dropout import Dropout
from .flat_attention import flatten
from .layers import DecoderLayer, EncoderLayer
from .positions import sinusoids

QUIET_EMBEDDINGS = 0.4


class Transformer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, width = config, config.d_model
        # In the paper, this one matrix embeds both languages and scores the next token (section 3.4).
        self.embedding = nn.Embedding(config.vocab_size, width)
        source_rows, tied = config.source_vocab_size or config.vocab_size, config.tied_embeddings
        self.source_embedding = nn.Embedding(source_rows, width) if tied != "all" else None
        self.output_embedding = nn.Embedding(config.vocab_size, width) if tied == "none" else None
        self.output_bias = nn.Parameter(torch.zeros(config.vocab_size), False) if config.output_bias else None
        self.position_embedding = nn.Embedding(config.max_length + 1, width) if config.positions == "learned" else None
        self.dropout = Dropout(config.dropout)
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        # Post-norm layers end in a norm of their own.
        self.encoder_norm = nn.LayerNorm(width) if config.norm == "pre" else nn.Identity()
        self.decoder_norm = nn.LayerNorm(width) if config.norm == "pre" else nn.Identity()
        self.recompute = False  # Keep only each layer's input for the backward pass, and run the layer again then.
        self.flat = False  # While learning, give the layers their tokens as [N, D]. See flat_attention.py.

        for module in self.modules():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=width**-0.5)
            elif isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    @torch.no_grad()
    def start_quietly(self) -> None:
        """Sublayers that add nothing yet, and smaller embeddings: a start from which Muon learns in fewer steps."""
        for name, parameter in self.named_parameters():
            if name.endswith((".output.weight", ".contract.weight")):
                parameter.zero_()
            elif name.endswith("embedding.weight"):
                parameter.mul_(QUIET_EMBEDDINGS)

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    @property
    def compute_dtype(self) -> torch.dtype:
        kind = self.device.type
        return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else self.embedding.weight.dtype

    @property
    def output_weight(self) -> Tensor:
        return (self.output_embedding or self.embedding).weight

    def added_positions(self, positions: Tensor) -> Tensor:
        """[...] -> [..., D]. Past the end of a learned table, its last row stands in."""
        if self.position_embedding:
            return self.position_embedding(positions.clamp(max=self.config.max_length))
        return sinusoids(positions, self.config.d_model)

    def embed(self, ids: Tensor, positions: Tensor, source: bool = False) -> tuple[Tensor, Tensor | None]:
        """ids, positions [B, T] -> vectors [B, T, D] and, with rotary positions, their rotation [B, 1, T, K]."""
        table = self.source_embedding if source and self.source_embedding else self.embedding
        x = table(ids) * self.config.d_model**0.5
        if self.config.positions == "rotary":
            return self.dropout(x), sinusoids(positions, self.config.key_width).unsqueeze(1)
        return self.dropout(x + self.added_positions(positions).to(x.dtype)), None

    def encode(self, source: Side) -> Tensor:
        """The memory that the decoder reads: [B, S, D]."""
        x, rotation = self.embed(source.ids, source.positions, source=True)
        mask = attention_mask(source.sentences, source.sentences, self.compute_dtype)
        return self.encoder_norm(self._through(self.encoder, x, mask, rotation))

    def forward(self, source: Side, target: Side) -> Tensor:
        """The decoder's state [B, T, D] at each position of `target`, which is already shifted right."""
        memory = self._laid_out(self.encode(source))
        x, rotation = self.embed(target.ids, target.positions)
        mask = attention_mask(target.sentences, target.sentences, self.compute_dtype, causal=True)
        memory_mask = attention_mask(target.sentences, source.sentences, self.compute_dtype)
        return self.decoder_norm(self._through(self.decoder, x, mask, rotation, memory, memory_mask))

    def logits(self, states: Tensor) -> Tensor:
        """[..., D] -> [..., V]."""
        return nn.functional.linear(states, self.output_weight, self.output_bias)

    def _through(self, layers: nn.ModuleList, x: Tensor, *context: Tensor | None) -> Tensor:
        recompute, shape, x = self.recompute and torch.is_grad_enabled(), x.shape, self._laid_out(x)
        for layer in layers:
            x = checkpoint(layer, x, *context, use_reentrant=False) if recompute else layer(x, *context)
        return x[: shape[0] * shape[1]].view(shape) if x.ndim == 2 else x

    def _laid_out(self, x: Tensor) -> Tensor:
        return flatten(x, self.compute_dtype) if self.flat and torch.is_grad_enabled() else x
