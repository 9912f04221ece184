# About 29,000 everyday sentences from tatoeba.org, as www.manythings.org/anki packs them (CC BY 2.0 FR).
name: tatoeba-zh-en
languages: [zh, en]
data:
  train: [{name: tatoeba, path: tatoeba/cmn.txt.gz, format: tsv, header: false, columns: [2, 1]}]
  test_pairs: 1000
  shared_vocab: false  # The two scripts have next to nothing in common.
  vocab_size: 5000
  downloads:
    # The site replaces this file as Tatoeba grows, so it has no checksum.
    tatoeba/cmn.txt.gz: {url: "https://www.manythings.org/anki/cmn-eng.zip"}
model: {preset: tiny, dropout: 0.15}
train:
  steps: 600
  tokens_per_update: 4096
  lanes: 4
  learning_rate: 0.015
  warmup: 60
  weight_decay: 0.2
  checkpoint_every: 200
  augment: {}
