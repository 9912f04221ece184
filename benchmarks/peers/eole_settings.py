"""The contest's model and batches, as Eole's settings."""

from pathlib import Path

from .contest import PADDED, Contest


def eole_settings(contest: Contest, out: Path, rotary: bool = False, **training: object) -> dict[str, object]:
    """`training` replaces settings of that section."""
    size, text = contest.model, contest.pieces
    positions = {"position_encoding_type": "Rotary" if rotary else "SinusoidalInterleaved"}
    corpus = {"path_src": f"{text}/train.en", "path_tgt": f"{text}/train.de"}
    model = {
        "architecture": "transformer", "hidden_size": size.d_model,
        "encoder": {"layers": size.encoder_layers}, "decoder": {"layers": size.decoder_layers},
        "heads": size.heads, "transformer_ff": size.d_ff, "add_qkvbias": True, "add_ffnbias": True,
        "add_final_linear_bias": True,  # Left out, `eole predict` adds it to the encoder, unset.
        "share_embeddings": True, "share_decoder_embeddings": True,
        "embeddings": {"word_vec_size": size.d_model, "normalize": rotary, **positions},
        **({"rope_config": {"rotary_interleave": False}} if rotary else {}),
    }  # fmt: skip
    section = {
        "model_path": f"{out}/model", "train_steps": contest.steps, "save_checkpoint_steps": contest.save_every,
        "num_workers": 0, "bucket_size": 65_536, "batch_type": "tokens", "normalization": "tokens",
        "batch_size": round(contest.tokens * PADDED), "optim": "adam", "adam_beta2": 0.98, "max_grad_norm": 0,
        "learning_rate": contest.rate, "decay_method": "cosine", "warmup_steps": contest.warmup,
        # As our embeddings start. From Xavier's, which are a fifth as large, it learns far more slowly.
        "param_init_method": "normal", "param_init": size.d_model**-0.5,
        "dropout": [size.dropout], "attention_dropout": [0.0],
        "label_smoothing": 0.1, "log_attention_entropy": False,
        "compute_dtype": "bf16" if contest.bf16 else "fp32", "use_amp": contest.bf16, **training,
    }  # fmt: skip
    return {
        "report_every": 1, "seed": 1, "src_vocab": f"{text}/pieces.txt", "share_vocab": True,
        "src_vocab_size": size.vocab_size + 8, "data": {"corpus_1": corpus}, "model": model, "training": section,
    }  # fmt: skip
