"""Checks that a `.tsx` workflow loads, and learns which files watch must follow. Only runners call this."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import file_digest
from smithers_tui.engine.runner.protocol import Load
from smithers_tui.engine.upstream.install import Install, environment, find_install
from smithers_tui.engine.upstream.workflow import UpstreamWorkflow
from smithers_tui.engine.workflow import sources

PROBE = Path(__file__).with_name("probe.mjs")


def load_upstream(request: Load) -> UpstreamWorkflow:
    """Importing a workflow creates upstream's database, so to `inspect_only` is to read its files and no more."""
    path, root = Path(request.path), Path(request.root)
    shown = os.path.relpath(path, root)
    _follow(path, root / ".env.local")
    if request.name:
        raise InvalidInput(f'{shown} has one workflow, its default export. Leave out ":{request.name}".')
    install = find_install(path, shown)
    found = _probe(install, path, "scan" if request.inspect_only else "import", shown)
    _follow(install.manifest, *found["files"])
    # bun reads more .env files than we do, and the keys in those must be masked too.
    os.environ.update({name: value for name, value in found["environment"].items() if name not in environment()})
    if "error" in found:
        raise InvalidInput(found["error"].replace(f"{root}/", ""))
    return UpstreamWorkflow(install, path, found["outputs"])


def _follow(*paths: Path | str) -> None:
    for path in paths:
        sources.code.setdefault(str(path), file_digest(path))


def _probe(install: Install, path: Path, mode: str, shown: str) -> Any:
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as printed:
        command = install.command(PROBE, path, install.package, mode, answer.fileno())
        try:
            code = subprocess.call(command, env=environment(), stderr=printed, pass_fds=[answer.fileno()])
        except OSError as error:
            raise InvalidInput(f"{shown} needs bun, but {install.bun} does not run: {error.strerror}.") from None
        answer.seek(0)
        printed.seek(0)
        if text := answer.read():
            return json.loads(text)
        said = printed.read().decode(errors="replace").strip().splitlines()[-5:]
        raise InvalidInput("\n".join([f"{shown} does not load: bun exited with code {code}.", *said]))
