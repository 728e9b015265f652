"""Builds, the machine, and which cells can run on it."""
