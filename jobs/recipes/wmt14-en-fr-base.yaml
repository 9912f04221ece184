# The paper's base model on WMT14 English-French. docs/wmt.md lists every departure from the paper.
extends: wmt14-en-de-base
name: wmt14-en-fr-base
languages: [en, fr]
data:
  train:
    - name: europarl
      source: wmt13/training-parallel-europarl-v7.tgz::training/europarl-v7.fr-en.en
      target: wmt13/training-parallel-europarl-v7.tgz::training/europarl-v7.fr-en.fr
    - name: commoncrawl
      source: wmt13/training-parallel-commoncrawl.tgz::commoncrawl.fr-en.en
      target: wmt13/training-parallel-commoncrawl.tgz::commoncrawl.fr-en.fr
    - name: news-commentary
      source: wmt14/training-parallel-nc-v9.tgz::training/news-commentary-v9.fr-en.en
      target: wmt14/training-parallel-nc-v9.tgz::training/news-commentary-v9.fr-en.fr
    - name: un
      source: wmt13/training-parallel-un.tgz::un/undoc.2000.fr-en.en
      target: wmt13/training-parallel-un.tgz::un/undoc.2000.fr-en.fr
    - name: giga-fren
      source: wmt10/training-giga-fren.tar::giga-fren.release2.fixed.en.gz
      target: wmt10/training-giga-fren.tar::giga-fren.release2.fixed.fr.gz
  valid:
    source: wmt19/dev.tgz::dev/newstest2013.en
    target: wmt19/dev.tgz::dev/newstest2013.fr
  test:
    newstest2014:  # The full set of 3,003 sentences.
      source: wmt14/test-full.tgz::test-full/newstest2014-fren-src.en.sgm
      target: wmt14/test-full.tgz::test-full/newstest2014-fren-ref.fr.sgm
  vocab_size: 32000
  downloads:
    wmt13/training-parallel-un.tgz:
      url: https://www.statmt.org/wmt13/training-parallel-un.tgz
      sha256: 29141b5c1eba149a94f7a59d3b1a834b2e47fe0f8758d68dcd77a3d3f497ee47
    wmt10/training-giga-fren.tar:
      url: https://www.statmt.org/wmt10/training-giga-fren.tar
      sha256: 3ff8319f6919393520559bfbc7ad6a747ec81b3abc7be9993b338d4b017b4d9a
scores: {paper: true}
