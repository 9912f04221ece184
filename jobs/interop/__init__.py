"""Models from elsewhere and for elsewhere: loading a MODEL argument, importing from `transformers`, and exporting."""

IMPORTED_TYPES = ("marian", "m2m_100")  # The `model_type`s that become models of ours. NLLB's is m2m_100.
