# The multi30k recipe trained for longer, still from its 29,000 pairs alone.
extends: multi30k
name: multi30k-best
model: {dropout: 0.2}
train: {steps: 2800, learning_rate: 0.01, checkpoint_every: 200, augment: {}}
average: {last: 4}
search: {beam: 5}
scores: {lowercased: true}
