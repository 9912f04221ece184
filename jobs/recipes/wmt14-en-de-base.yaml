# The paper's base model on WMT14 English-German. docs/wmt.md lists every departure from the paper.
name: wmt14-en-de-base
languages: [en, de]
data:
  accept: [misaligned]  # The crawled corpora may have such stretches, and the paper trained on them whole.
  clean: false
  train:
    - name: europarl
      source: wmt13/training-parallel-europarl-v7.tgz::training/europarl-v7.de-en.en
      target: wmt13/training-parallel-europarl-v7.tgz::training/europarl-v7.de-en.de
    - name: commoncrawl
      source: wmt13/training-parallel-commoncrawl.tgz::commoncrawl.de-en.en
      target: wmt13/training-parallel-commoncrawl.tgz::commoncrawl.de-en.de
    - name: news-commentary
      source: wmt14/training-parallel-nc-v9.tgz::training/news-commentary-v9.de-en.en
      target: wmt14/training-parallel-nc-v9.tgz::training/news-commentary-v9.de-en.de
  valid:
    source: wmt19/dev.tgz::dev/newstest2013.en
    target: wmt19/dev.tgz::dev/newstest2013.de
  test:
    newstest2014:  # The full set of 3,003 sentences.
      source: wmt14/test-full.tgz::test-full/newstest2014-deen-src.en.sgm
      target: wmt14/test-full.tgz::test-full/newstest2014-deen-ref.de.sgm
  vocab_size: 37000
  vocab_sample: 1000000
  downloads:
    wmt13/training-parallel-europarl-v7.tgz:
      url: https://www.statmt.org/wmt13/training-parallel-europarl-v7.tgz
      sha256: 0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7
    wmt13/training-parallel-commoncrawl.tgz:
      url: https://www.statmt.org/wmt13/training-parallel-commoncrawl.tgz
      sha256: c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5
    wmt14/training-parallel-nc-v9.tgz:
      url: https://www.statmt.org/wmt14/training-parallel-nc-v9.tgz
      sha256: cb8953f292298e6877ae433c98912b927cb0766b303f4540512ddd286c748485
    wmt19/dev.tgz:
      url: https://data.statmt.org/wmt19/translation-task/dev.tgz
      sha256: 7a7deccf82ebb05ba508dba5eb21356492224e8f630ec4f992132b029b4b25e7
    wmt14/test-full.tgz:
      url: https://www.statmt.org/wmt14/test-full.tgz
      md5: a8cd784e006feb32ac6f3d9ec7eb389a
model: {preset: base}
train:
  steps: 100000
  tokens_per_update: 25000
  lanes: 8
  optimizer: adam
  schedule: inverse_sqrt
  warmup: 4000
  label_smoothing: 0.1
  augment: {}
  checkpoint_every: 1500  # The paper's 10 minutes.
average: {last: 5, choose: false}
search: {beam: 4, length_penalty: 0.6}
scores: {paper: true}
