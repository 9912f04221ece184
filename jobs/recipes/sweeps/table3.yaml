# Table 3 of the paper: variations of the base model, scored on newstest2013 without averaging.
extends: wmt14-en-de-base
name: table3
data: {test: {}}
average: {last: 1, choose: false}
variations:
  base: {}
  A-heads-1: {model.heads: 1}
  A-heads-4: {model.heads: 4}
  A-heads-16: {model.heads: 16}
  A-heads-32: {model.heads: 32}
  B-d_k-16: {model.d_k: 16}
  B-d_k-32: {model.d_k: 32}
  C-layers-2: {model.encoder_layers: 2, model.decoder_layers: 2}
  C-layers-4: {model.encoder_layers: 4, model.decoder_layers: 4}
  C-layers-8: {model.encoder_layers: 8, model.decoder_layers: 8}
  C-d_model-256: {model.d_model: 256}
  C-d_model-1024: {model.d_model: 1024}
  C-d_ff-1024: {model.d_ff: 1024}
  C-d_ff-4096: {model.d_ff: 4096}
  D-dropout-0: {model.dropout: 0}
  D-dropout-0.2: {model.dropout: 0.2}
  D-smoothing-0: {train.label_smoothing: 0}
  D-smoothing-0.2: {train.label_smoothing: 0.2}
  E-learned-positions: {model.positions: learned}
  big: {model.preset: big, train.steps: 300000}
