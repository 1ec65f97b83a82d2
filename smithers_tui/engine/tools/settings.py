"""What flags say about tools."""

from typing import NamedTuple


class ToolSettings(NamedTuple):
    """With no `root`, each run works in its own scratch copy of `project`, less the files in `hidden`."""

    project: str = "."
    root: str | None = None
    hidden: tuple[str, ...] = ()
    allow_network: bool = False
    timeout_ms: int = 60_000
    max_output_bytes: int = 200_000
