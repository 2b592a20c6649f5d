# What reads kjit's files in tests: a browser for the report, and a validator for the schema.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - alsa-lib
  - check-jsonschema
  - firefox
  - geckodriver
  - gtk3
  - python=3.12
  - xorg-libxtst
