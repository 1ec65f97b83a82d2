"""The loop from a failure to its fix: watching, reusing, accepting and trying."""
