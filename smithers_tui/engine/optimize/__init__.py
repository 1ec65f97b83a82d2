"""Prompt optimization: the search, the gate, artifacts, and applying them."""
