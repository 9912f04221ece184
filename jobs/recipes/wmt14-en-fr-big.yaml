# The paper's big model on WMT14 English-French.
extends: wmt14-en-fr-base
name: wmt14-en-fr-big
model: {preset: big, dropout: 0.1}
train:
  steps: 300000
  checkpoint_every: 600  # The paper's 10 minutes.
average: {last: 20}
