"""Compiled loops that the plugins share."""
