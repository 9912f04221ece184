"""M2M-100 and NLLB in the format of Hugging Face `transformers`. They differ only in size and vocabulary."""
