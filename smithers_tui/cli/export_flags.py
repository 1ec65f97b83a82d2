"""The flags that `eval` and `compare` share."""

from collections.abc import Callable
from typing import Any

import click

from smithers_tui.cli.flags import FILE, group

NAMES = ("junit", "markdown", "html")
exporting: Callable[[Any], Any] = group(
    click.option("--junit", type=FILE, help="Also write JUnit XML here."),
    click.option("--markdown", type=FILE, help="Also write Markdown here, for a pull request or a job summary."),
    click.option("--html", type=FILE, help="Also write one self-contained HTML page here."),
)
