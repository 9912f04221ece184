"""The encoder-decoder of "Attention Is All You Need" (Vaswani et al. 2017, figure 1)."""

import torch
from torch import Tensor, nn

from .attention import attention_mask
from .batch import Side
from .config import ModelConfig
from .layers import DecoderLayer, Dropout, EncoderLayer, Stack
from .positions import fairseq_sinusoids, sinusoids

ZERO_INIT_EMBEDDING_SCALE = 0.4


class Transformer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        width, tied = config.d_model, config.tied_embeddings
        # In the paper, this one matrix embeds both languages and scores the next token (section 3.4).
        self.embedding = nn.Embedding(config.vocab_size, width)
        source_rows = config.source_vocab_size or config.vocab_size
        self.source_embedding = nn.Embedding(source_rows, width) if tied != "all" else None
        self.output_embedding = nn.Embedding(config.vocab_size, width) if tied == "none" else None
        self.output_bias = nn.Parameter(torch.zeros(config.vocab_size), False) if config.output_bias else None
        self.position_embedding = nn.Embedding(config.max_length + 1, width) if config.positions == "learned" else None
        self.dropout = Dropout(config.dropout)
        self.encoder = Stack(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.decoder = Stack(DecoderLayer(config) for _ in range(config.decoder_layers))
        # Post-norm layers end in a norm of their own.
        self.encoder_norm = nn.LayerNorm(width) if config.norm == "pre" else nn.Identity()
        self.decoder_norm = nn.LayerNorm(width) if config.norm == "pre" else nn.Identity()

        for module in self.modules():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=width**-0.5)
            elif isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    @torch.no_grad()
    def zero_init(self) -> None:
        """Sublayers that add nothing yet, and smaller embeddings: a start from which Muon learns in fewer steps."""
        for output in self.sublayer_outputs().values():
            output.weight.zero_()
        for module in self.modules():
            if isinstance(module, nn.Embedding):
                module.weight.mul_(ZERO_INIT_EMBEDDING_SCALE)

    def sublayer_outputs(self) -> dict[str, nn.Linear]:
        """By name, the last product of each sublayer. Its result passes dropout, and is added to the residual."""
        linears = {name: module for name, module in self.named_modules() if isinstance(module, nn.Linear)}
        return {name: module for name, module in linears.items() if name.endswith((".output", ".contract"))}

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
        if self.config.positions == "fairseq":
            return fairseq_sinusoids(positions, self.config.d_model)
        return sinusoids(positions, self.config.d_model)

    def embed(self, ids: Tensor, positions: Tensor, source: bool = False) -> tuple[Tensor, Tensor | None]:
        """ids, positions [B, T] -> vectors [B, T, D] and, with rotary positions, their rotation [B, 1, T, K]."""
        table = self.source_embedding if source and self.source_embedding else self.embedding
        x = table(ids) * self.config.d_model**0.5
        if self.training and self.config.word_dropout:
            x = x * nn.functional.dropout(x.new_ones(*ids.shape, 1), self.config.word_dropout)
        if self.config.positions == "rotary":
            return self.dropout(x), sinusoids(positions, self.config.key_width).unsqueeze(1)
        return self.dropout(x + self.added_positions(positions).to(x.dtype)), None

    def mask(self, queries: Side, keys: Side, causal: bool = False) -> Tensor:
        """Which keys each query may see: [B, 1, T, S]."""
        return attention_mask(queries.sentences, keys.sentences, self.compute_dtype, causal)

    def encode(self, source: Side) -> Tensor:
        """The memory that the decoder reads: [B, S, D]."""
        x, rotation = self.embed(source.ids, source.positions, source=True)
        x = self.encoder(x, self.mask(source, source), rotation)
        return self.encoder_norm(x)

    def decode(self, source: Side, memory: Tensor, target: Side) -> Tensor:
        """The decoder's state [B, T, D] at each position of `target`, which is already shifted right."""
        x, rotation = self.embed(target.ids, target.positions)
        mask = self.mask(target, target, causal=True)
        x = self.decoder(x, mask, rotation, memory, self.mask(target, source))
        return self.decoder_norm(x)

    def forward(self, source: Side, target: Side) -> Tensor:
        return self.decode(source, self.encode(source), target)

    def logits(self, states: Tensor) -> Tensor:
        """[..., D] -> [..., V]."""
        return nn.functional.linear(states, self.output_weight, self.output_bias)
