"""All behaviour. Nothing here draws, prints or parses arguments."""
