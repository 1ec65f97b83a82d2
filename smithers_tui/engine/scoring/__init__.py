"""Scorers: they grade each task's output after the fact, and gate nothing."""
