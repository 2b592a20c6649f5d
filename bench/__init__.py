"""Benchmarks that measure kjit side by side with the usual way of doing the same work."""
