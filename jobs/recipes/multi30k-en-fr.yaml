# A shorter multi30k recipe, with the French captions (Elliott et al. 2017).
extends: multi30k
name: multi30k-en-fr
languages: [en, fr]
data:
  train: [{name: multi30k, source: multi30k/train.en.gz, target: multi30k/train.fr.gz}]
  valid: {source: multi30k/val.en.gz, target: multi30k/val.fr.gz}
  test:
    test_2016_flickr: {source: multi30k/test_2016_flickr.en.gz, target: multi30k/test_2016_flickr.fr.gz}
  downloads:
    multi30k/train.fr.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.fr.gz
      sha256: 622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c
    multi30k/val.fr.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.fr.gz
      sha256: ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9
    multi30k/test_2016_flickr.fr.gz:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.fr.gz
      sha256: 6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90
model: {dropout: 0.1}
train: {steps: 400, warmup: 50, checkpoint_every: 200, augment: {}}
