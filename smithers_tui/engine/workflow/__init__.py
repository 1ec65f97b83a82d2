"""Workflows, their tasks, and the journal that makes a run durable."""
