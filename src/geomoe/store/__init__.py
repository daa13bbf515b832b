"""Saved runs: their files, the migrations from older formats, and resuming."""
