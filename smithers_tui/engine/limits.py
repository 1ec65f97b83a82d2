"""How large a user's files and values may be, and how much work they may ask for. docs/limits.md states them."""

MB = 1_000_000
CASE_FILE_BYTES = 1000 * MB
PROMPT_FILE_BYTES = 10 * MB
# One case, one result or one rendered prompt.
VALUE_BYTES = 50 * MB
# A run's results share one row of the store with its input, and SQLite takes no row over 1,000 MB.
RUN_BYTES = 200 * MB
ERROR_CHARACTERS = 5_000_000
# Matching and drawing recurse, a few frames a level, within Python's 1,000.
DEPTH = 100
TEMPLATE_STEPS = 250_000
# Less than the grace that a runner gets after a case's time is up, so that slow matching is never taken for a timeout.
MATCH_SECONDS = 2.0


def megabytes(size: int) -> str:
    return f"{-(-size // MB):,} MB"
