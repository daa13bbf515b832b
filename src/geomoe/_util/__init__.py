"""Helpers that every package may use: errors, logging, files, large arrays, and the machine."""
