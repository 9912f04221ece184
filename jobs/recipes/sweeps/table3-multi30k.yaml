# Table 3 scaled down to under two minutes a variation on one core. The seeds show how much of a difference is noise.
extends: multi30k
name: table3-multi30k
data: {test: {}, vocab_size: 2000}
model: {encoder_layers: 2, decoder_layers: 2, d_model: 64, d_ff: 256, heads: 4, dropout: 0.1, positions: sinusoidal}
train: {steps: 250, tokens_per_update: 2048, lanes: 2, learning_rate: 0.02, warmup: 30, checkpoint_every: 250, augment: {}}
average: {last: 1, choose: false}
variations:
  base: {}
  seed-2: {train.seed: 2}
  seed-3: {train.seed: 3}
  A-heads-1: {model.heads: 1}
  A-heads-16: {model.heads: 16}
  B-d_k-4: {model.d_k: 4}
  C-layers-1: {model.encoder_layers: 1, model.decoder_layers: 1}
  C-d_model-32: {model.d_model: 32}
  C-d_ff-64: {model.d_ff: 64}
  D-dropout-0: {model.dropout: 0}
  D-dropout-0.2: {model.dropout: 0.2}
  D-smoothing-0: {train.label_smoothing: 0}
  D-smoothing-0.2: {train.label_smoothing: 0.2}
  E-learned-positions: {model.positions: learned}
