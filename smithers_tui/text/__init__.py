"""Results as styled lines, for the command line and the TUI alike."""
