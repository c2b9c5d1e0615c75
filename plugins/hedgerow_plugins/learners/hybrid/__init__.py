"""Curves, then a small network, oblivious trees or both. docs/explanation/learners.md explains the method."""
