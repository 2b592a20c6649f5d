# What reads the files of kjit in tests: a browser, a Markdown renderer and a schema validator.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - alsa-lib
  - check-jsonschema
  - cmarkgfm
  - firefox
  - geckodriver
  - gtk3
  - python=3.13
  - xorg-libxtst
