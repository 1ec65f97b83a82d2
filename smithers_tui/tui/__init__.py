"""The Textual app. It draws events and store queries, and decides nothing."""
