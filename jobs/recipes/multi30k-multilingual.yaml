# One model from English into German, French and Czech (Barrault et al. 2018), and back.
extends: multi30k-en-fr
name: multi30k-multilingual
directions: [[en, de], [de, en], [en, fr], [fr, en], [en, cs], [cs, en]]
data:
  train:
    - {name: multi30k-de, source: multi30k/train.en.gz, target: multi30k/train.de.gz, languages: [en, de], weight: 2}
    - {name: multi30k-fr, source: multi30k/train.en.gz, target: multi30k/train.fr.gz, languages: [en, fr]}
    - {name: multi30k-cs, source: multi30k/train.en.gz, target: multi30k/train.cs.gz, languages: [en, cs]}
  valid:
    - {source: multi30k/val.en.gz, target: multi30k/val.de.gz, languages: [en, de]}
    - {source: multi30k/val.en.gz, target: multi30k/val.fr.gz, languages: [en, fr]}
    - {source: multi30k/val.en.gz, target: multi30k/val.cs.gz, languages: [en, cs]}
  test:
    test_2016_flickr:
      - {source: multi30k/test_2016_flickr.en.gz, target: multi30k/test_2016_flickr.de.gz, languages: [en, de]}
      - {source: multi30k/test_2016_flickr.en.gz, target: multi30k/test_2016_flickr.fr.gz, languages: [en, fr]}
      - {source: multi30k/test_2016_flickr.en.gz, target: multi30k/test_2016_flickr.cs.gz, languages: [en, cs]}
  vocab_size: 8000
  downloads:
    multi30k/train.cs.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.cs.gz
      sha256: a65adb8b32e3bc664f21ecba7a6e7f6950fd1f405e135f7c312faabdb6255077
    multi30k/val.cs.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.cs.gz
      sha256: b63226e05c4bd5dd6a42897d74b86a1b9d2c31498252c572b1ea7f7996927fcc
    multi30k/test_2016_flickr.cs.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.cs.gz
      sha256: 200a4a74cc9560f051924abb9803be008d1908d77f747e9141aeb86dfd2797f1
model: {dropout: 0.05}
# Temperature 1 leaves German its whole weight.
train: {steps: 4800, temperature: 1, learning_rate: 0.01, warmup: 100, weight_decay: 0.1, checkpoint_every: 1200}
average: {last: 1}
