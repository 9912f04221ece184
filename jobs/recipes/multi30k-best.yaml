# The multi30k recipe trained for longer, still from its 29,000 pairs alone.
extends: multi30k
name: multi30k-best
model: {dropout: 0.2}
train:
  steps: 4200
  learning_rate: 0.01
  checkpoint_every: 200
  augment: {typos: 0.3, subword_dropout: 0.05}
average: {last: 4}
search: {beam: 5, length_penalty: 2}
scores: {lowercased: true}
