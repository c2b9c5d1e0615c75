"""Curves, then a small network, oblivious trees or both. docs/accuracy.md explains the method."""
