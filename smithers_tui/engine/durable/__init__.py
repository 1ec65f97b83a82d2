"""Real runs: starting them, answering their waits, and taking them over."""
