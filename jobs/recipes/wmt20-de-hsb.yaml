# WMT20's 60,000 pairs of German and Upper Sorbian, from the Sorbian Institute and the Witaj Sprachzentrum (Fraser 2020).
# That release states no terms. A later one of the Sorbian data is CC BY-NC-SA 4.0.
name: wmt20-de-hsb
languages: [de, hsb]
data:
  train: [{name: wmt20, source: wmt20-hsb-de/train.hsb-de.de.gz, target: wmt20-hsb-de/train.hsb-de.hsb.gz}]
  valid:
    source: wmt20-hsb-de/devtest.tar.gz::devel.hsb-de.de
    target: wmt20-hsb-de/devtest.tar.gz::devel.hsb-de.hsb
  test:
    devel_test:
      source: wmt20-hsb-de/devtest.tar.gz::devel_test.hsb-de.de
      target: wmt20-hsb-de/devtest.tar.gz::devel_test.hsb-de.hsb
  downloads:
    wmt20-hsb-de/train.hsb-de.de.gz:
      url: https://raw.githubusercontent.com/mariondimarco/WMT22_UnsupVeryLowResMT_Data/3c71b5147b52adb9c2c8ab752babe53fa6690d5b/train.hsb-de.de.gz
      sha256: 46c4fe2a1578af13c260f2617307ad398a18731bba46f880a4a0b4f6502859e4
    wmt20-hsb-de/train.hsb-de.hsb.gz:
      url: https://raw.githubusercontent.com/mariondimarco/WMT22_UnsupVeryLowResMT_Data/3c71b5147b52adb9c2c8ab752babe53fa6690d5b/train.hsb-de.hsb.gz
      sha256: bb40fcd8727dae78fb09ec4b1138f6928967639d8144be723c57eddb2e5f32ff
    wmt20-hsb-de/devtest.tar.gz:
      url: https://raw.githubusercontent.com/mariondimarco/WMT22_UnsupVeryLowResMT_Data/3c71b5147b52adb9c2c8ab752babe53fa6690d5b/devtest.tar.gz
      sha256: a8d86e122d237fa5c3f1b8c7a9ce0e9a34aa8e33227ecf879cb743c5fc72867c
train: {minutes: 170}  # The model and all its settings follow from the corpus and this budget.
