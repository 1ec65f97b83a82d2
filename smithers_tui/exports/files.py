"""Where exports go. Their paths are checked before anything is spent, and each is replaced atomically."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import replacing
from smithers_tui.engine.suite.destinations import check_destination
from smithers_tui.exports.junit import junit
from smithers_tui.exports.markdown import markdown
from smithers_tui.exports.page import page
from smithers_tui.exports.sheet import MARK, Sheet

FORMATS = {"junit": junit, "markdown": markdown, "html": page}


def check_exports(flags: Mapping[str, Any], inputs: Iterable[Path], report: Path | None = None) -> dict[str, Path]:
    """The paths that `flags` give, by format."""
    paths = {name: Path(flags[name]) for name in FORMATS if flags.get(name) is not None}
    taken = {report.resolve(): "report"} if report else {}
    resolved = {path.resolve() for path in inputs} if paths else set()
    for name, path in paths.items():
        if (other := taken.setdefault(path.resolve(), name)) != name:
            raise InvalidInput(f"--{name} and --{other} would both write {path}. Give each a file of its own.")
        check_destination(path, f"--{name}", force=bool(flags.get("force")), inputs=resolved, is_ours=_is_export)
    return paths


def _is_export(start: bytes) -> bool:
    return MARK.encode() in start.splitlines()[:2]


def write_exports(sheet: Sheet, paths: Mapping[str, Path]) -> None:
    for name, path in paths.items():
        with replacing(path) as file:
            file.writelines(chunk.encode() for chunk in FORMATS[name](sheet))
