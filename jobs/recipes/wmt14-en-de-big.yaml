# The paper's big model on WMT14 English-German.
extends: wmt14-en-de-base
name: wmt14-en-de-big
model: {preset: big}
train:
  steps: 300000
  checkpoint_every: 600  # The paper's 10 minutes.
average: {last: 20}
