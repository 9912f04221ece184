# 29,000 English-German image captions (Elliott, Frank, Sima'an and Specia 2016).
# The data is for non-commercial research and education.
name: multi30k
languages: [en, de]
data:
  train: [{name: multi30k, source: multi30k/train.en.gz, target: multi30k/train.de.gz}]
  valid: {source: multi30k/val.en.gz, target: multi30k/val.de.gz}
  test:
    test_2016_flickr: {source: multi30k/test_2016_flickr.en.gz, target: multi30k/test_2016_flickr.de.gz}
  vocab_size: 6000
  downloads:
    multi30k/train.en.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.en.gz
      sha256: d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f
    multi30k/train.de.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.de.gz
      sha256: 726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6
    multi30k/val.en.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.en.gz
      sha256: 14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28
    multi30k/val.de.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.de.gz
      sha256: f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a
    multi30k/test_2016_flickr.en.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.en.gz
      sha256: 611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9
    multi30k/test_2016_flickr.de.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.de.gz
      sha256: 9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8
model: {preset: tiny, dropout: 0.1}
train:
  steps: 1280
  tokens_per_update: 4096
  lanes: 4
  optimizer: muon
  schedule: linear
  learning_rate: 0.015
  warmup: 100
  weight_decay: 0.2
  piece_sharing: false  # On these captions it lowers the validation loss, but also BLEU.
  checkpoint_every: 256
search: {length_penalty: 0.6}
