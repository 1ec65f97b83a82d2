"""How each tool is installed, and how it is asked to run the workload. Each exits 0 only if every case passed."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
MODEL = "gpt-4o-mini"


class Job(NamedTuple):
    """One run of the workload, in an empty `folder`."""

    cache: Path
    folder: Path
    url: str
    cases: int
    at_once: int


class Tool(NamedTuple):
    """`install` returns the version. `prepare` writes the job's files, and returns its command and variables."""

    title: str
    install: Callable[[Path], str]
    prepare: Callable[[Job], tuple[list[object], dict[str, str]]]


def _version(python: Path | str, package: str) -> str:
    program = f"from importlib.metadata import version; print(version({package!r}))"
    return subprocess.run([python, "-c", program], capture_output=True, text=True).stdout.strip()


def _pip(name: str, packages: list[str], cache: Path) -> str:
    python = cache / name / "bin/python"
    if not (python.exists() and _version(python, packages[0])):
        subprocess.run([sys.executable, "-m", "venv", cache / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True, stdout=sys.stderr)
    return _version(python, packages[0])


def _npm(cache: Path) -> str:
    folder = cache / "promptfoo"
    manifest = folder / "node_modules/promptfoo/package.json"
    if not manifest.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "package.json").write_text('{"private": true}')
        install = ["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", "promptfoo"]
        subprocess.run(install, cwd=folder, check=True, stdout=sys.stderr)
    return json.loads(manifest.read_text())["version"]


def _smithers(job: Job, *, direct: bool) -> tuple[list[object], dict[str, str]]:
    shutil.copy(HERE / "smithers_flow.py", job.folder / "flow.py")
    (job.folder / "smithers.toml").touch()
    cases = (
        {"id": f"t{n}", "input": {"text": f"t{n}"}, "expected": {"outputContains": {"draft": [{"text": f"t{n}"}]}}}
        for n in range(job.cases)
    )
    (job.folder / "cases.jsonl").write_text("".join(f"{json.dumps(case)}\n" for case in cases))
    command = [sys.executable, "-m", "smithers_tui", "eval", "flow.py", "-c", "cases.jsonl", "-j", job.at_once]
    return command, {"SMITHERS_MODEL": f"openai/{MODEL}", **({"SMITHERS_BASE_URL": job.url} if direct else {})}


def _pydantic(job: Job, *, client: str) -> tuple[list[object], dict[str, str]]:
    command = [job.cache / "pydantic/bin/python", "-P", HERE / "pydantic_flow.py", client, job.cases, job.at_once]
    return command, {"LOGFIRE_SEND_TO_LOGFIRE": "false"}


def _inspect(job: Job) -> tuple[list[object], dict[str, str]]:
    return [job.cache / "inspect/bin/python", "-P", HERE / "inspect_flow.py", job.cases, job.at_once], {}


def _script(name: str, job: Job) -> tuple[list[object], dict[str, str]]:
    return [sys.executable, "-P", HERE / name, job.cases, job.at_once], {}


def _promptfoo(job: Job) -> tuple[list[object], dict[str, str]]:
    tests = [{"vars": {"text": f"t{n}"}, "assert": [{"type": "equals", "value": f"t{n}"}]} for n in range(job.cases)]
    config = {
        "prompts": ["Classify this ticket: {{ text }}"],
        "providers": [f"file://{HERE / 'promptfoo_flow.mjs'}"],
        "tests": tests,
    }
    (job.folder / "config.json").write_text(json.dumps(config))
    flags = ["-c", "config.json", "-j", job.at_once, "--no-cache", "--no-table", "--no-progress-bar", "--no-share"]
    off = {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")}
    program = job.cache / "promptfoo/node_modules/.bin/promptfoo"
    return [program, "eval", *flags], off | {"NODE_OPTIONS": f"--import={(HERE / 'promptfoo_offline.mjs').as_uri()}"}


def _ours(package: str, _: Path) -> str:
    return _version(sys.executable, package)


_install_pydantic = partial(_pip, "pydantic", ["pydantic-evals", "pydantic-ai-slim[openai]"])
TOOLS = {
    "direct": Tool("smithers-tui {}, direct", partial(_ours, "smithers-tui"), partial(_smithers, direct=True)),
    "bare": Tool("No tool: aiohttp {} alone", partial(_ours, "aiohttp"), partial(_script, "bare_flow.py")),
    "stack": Tool("No tool: with pydantic, Jinja and SQLite", lambda _: "", partial(_script, "stack_flow.py")),
    "litellm": Tool("smithers-tui through litellm {}", partial(_ours, "litellm"), partial(_smithers, direct=False)),
    "pydantic-openai": Tool(
        "pydantic-evals {} on the bare openai client", _install_pydantic, partial(_pydantic, client="openai")
    ),
    "pydantic-agent": Tool("pydantic-evals {} with its Agent", _install_pydantic, partial(_pydantic, client="agent")),
    "promptfoo": Tool("promptfoo {}", _npm, _promptfoo),
    "inspect": Tool("Inspect {}", partial(_pip, "inspect", ["inspect-ai", "openai"]), _inspect),
}
