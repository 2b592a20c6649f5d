"""Compares kjit's warm builds with the bare compiler's, over generated projects and edits.

`edits` generates the projects from the features in `sources`, `flags` and `inputs`. `oracle` builds
them without kjit, `contents` says what a binary does or holds, and `driver` compares the two sides.
"""
