# Needs no network: the corpus is synthetic, generated from a small grammar, so its scores say nothing of real text.
name: demo
languages: [en, de]
data:
  train: ["synthetic:train"]
  valid: "synthetic:valid"
  test: {synthetic: "synthetic:test"}
  vocab_size: 1500
model: {preset: tiny, encoder_layers: 2, decoder_layers: 2, d_model: 64, d_ff: 128, dropout: 0}
train:
  steps: 400
  tokens_per_update: 1024
  lanes: 2
  learning_rate: 0.01
  warmup: 30
  checkpoint_every: 100
  augment: {}
average: {last: 2}
search: {length_penalty: 0.6}
scores: {noisy_sentences: 50}
