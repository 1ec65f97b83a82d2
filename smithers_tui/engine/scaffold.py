"""Starter files for `smithers init`, and a scratch copy of the example for `smithers demo`."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import replacing

_HERE = Path(__file__).parent


def scaffold(folder: Path, workflow_id: str) -> dict[str, bool]:
    """Each file's path, and whether it was written; one that exists is left alone."""
    if not re.fullmatch(r"\w[\w-]*", workflow_id, re.ASCII):
        raise InvalidInput(f'"{workflow_id}" cannot be a workflow id. Use letters, digits, "-" and "_".')
    written = {}
    for template, name in (
        ("workflow.py.txt", f".smithers/workflows/{workflow_id}.py"),
        ("smoke.jsonl", "evals/smoke.jsonl"),
        ("smithers.toml.txt", "smithers.toml"),
    ):
        path, text = folder / name, (_HERE / "starter" / template).read_text("utf-8")
        written[name] = not os.path.lexists(path)
        if written[name]:
            with replacing(path) as file:
                file.write(text.replace("WORKFLOW_ID", workflow_id).encode())
    return written


def example_folder() -> Path:
    """The wheel carries a copy of the checkout's `evals/`."""
    packaged = _HERE.parent / "example"
    return packaged if packaged.is_dir() else _HERE.parents[1] / "evals"


def copy_example(folder: Path | None = None) -> Path:
    folder = (folder or Path(tempfile.mkdtemp(prefix="smithers-demo-"))).resolve()
    skipped = shutil.ignore_patterns("__pycache__", ".*")
    shutil.copytree(example_folder(), folder / "evals", ignore=skipped, copy_function=shutil.copyfile)
    (folder / "smithers.toml").write_text('[suites.support]\nworkflow = "evals/support.py"\nconcurrency = 4\n')
    return folder
