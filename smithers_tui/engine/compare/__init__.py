"""Two runs side by side, and the gate for pull requests."""
