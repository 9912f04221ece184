# The multi30k recipe with a wider model, trained for longer, still from its 29,000 pairs alone.
extends: multi30k
name: multi30k-best
model: {d_model: 192, d_ff: 384, heads: 6, dropout: 0.25, word_dropout: 0.1}
train:
  steps: 4200
  learning_rate: 0.01
  checkpoint_every: 200
  augment: {typos: 0.3, subword_dropout: 0.05}
average: {last: 4}
search: {beam: 5, length_penalty: 1.5}
scores: {lowercased: true}
