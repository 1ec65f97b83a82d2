"""Finds upstream beside a workflow. Never by its command's name, which is also ours."""

import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.files import read_text

PACKAGES = ("smthrs", "smithers-orchestrator")
# No network errands and no daemon; and the log level at which it says that a run was continued.
_QUIET = {
    "SMITHERS_NO_UPDATE_CHECK": "1",
    "SMITHERS_NO_SKILL_REFRESH": "1",
    "SMITHERS_NO_DAEMON": "1",
    "SMITHERS_NO_REPORT": "1",
    "SMITHERS_POST_FAILURE": "0",
    "SMITHERS_LOG_LEVEL": "info",
    "NO_COLOR": "1",
}


class Install(NamedTuple):
    bun: str
    manifest: Path
    entry: Path
    package: str
    version: str

    @property
    def release(self) -> str:
        return f"{self.package} {self.version}"

    def command(self, script: Path, *arguments: object) -> list[str]:
        """Left to itself, bun downloads any package that it cannot find."""
        return [self.bun, "--no-install", str(script), *map(str, arguments)]


def environment() -> dict[str, str]:
    return os.environ | _QUIET


def find_install(workflow: Path, shown: str) -> Install:
    """The nearest one, which is the one that the workflow itself imports."""
    folders = [modules for folder in workflow.parents if (modules := folder / "node_modules").is_dir()]
    manifests = (modules / package / "package.json" for modules in folders for package in PACKAGES)
    manifest = next((path for path in manifests if path.is_file()), None)
    if manifest is None:
        raise InvalidInput(
            f"{shown} runs on the project's own Smithers, but no node_modules above it holds "
            f"{' or '.join(PACKAGES)}. Install the project's packages, as with `bun install`."
        )
    search = os.pathsep.join([*(str(modules / ".bin") for modules in folders), os.environ.get("PATH", "")])
    bun = shutil.which("bun", path=search)
    if bun is None:
        raise InvalidInput(f"{shown} needs bun, which is neither in node_modules nor on PATH. Install bun.")
    try:
        data = json.loads(read_text(manifest, str(manifest)))
        return Install(bun, manifest, manifest.parent / data["bin"]["smithers"], manifest.parent.name, data["version"])
    except (ValueError, LookupError, TypeError):
        raise InvalidInput(f"{manifest} names no `smithers` command. Install the package again.") from None
