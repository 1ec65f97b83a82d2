"""Tests run the real engine, with real runner processes, on a temporary project and a scripted provider."""

import json
import os
import re
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from provider import Provider
from pytest_textual_snapshot import SVGImageExtension

from smithers_tui.cli import main
from smithers_tui.engine.runner import nursery as nursery_module
from smithers_tui.engine.runner import supervisor as supervisor_module
from smithers_tui.engine.runner.nursery import Nursery

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")

SVGImageExtension.dirname = classmethod(
    lambda cls, *, test_location: str(Path(__file__).parents[1] / "snapshots" / test_location.basename)
)

HEADER = """\
import asyncio, os, sys, time
from pathlib import Path
from pydantic import BaseModel
from smithers_tui import *
"""


@dataclass
class Exited:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def report(self):
        assert "eval" in self.json, self.out
        return self.json["eval"]

    @property
    def results(self):
        return {result["caseId"]: result for result in self.report["results"]}

    @property
    def only(self):
        (result,) = self.report["results"]
        return result

    @property
    def verdicts(self):
        words = {(True, False): "pass", (False, False): "fail", (False, True): "inconclusive"}
        return {case: words[result["passed"], result["inconclusive"]] for case, result in self.results.items()}


class Folder:
    """A user's project, which is also the working directory."""

    def __init__(self, root, capfd):
        self.root = root
        self._capfd = capfd

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def read(self, name):
        return (self.root / name).read_text()

    def workflow(self, source, name="flow.py"):
        """`source` can use the whole public API without importing it."""
        return self.write(name, HEADER + textwrap.dedent(source))

    def cases(self, *cases, name="evals/smoke.jsonl"):
        return self.write(name, "".join(json.dumps(case) + "\n" for case in cases).encode())

    def cli(self, *arguments):
        """The command, in this process."""
        self._capfd.readouterr()
        code = main.run([str(argument) for argument in arguments])
        return Exited(code, *self._capfd.readouterr())

    def eval(self, *flags):
        return self.cli("eval", "flow.py", "--cases", "evals/smoke.jsonl", "--format", "json", *flags)

    def spawn(self, *arguments):
        """The command, as a process that can be sent signals."""
        command = [sys.executable, "-m", "smithers_tui", *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in (self.root / ".smithers").rglob("*") if path.is_file())

    def wait_for(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.01)
        return value


class SharedNursery(Nursery):
    """Outlives its users, so that each test pays for a fork and not for an interpreter and its imports."""

    busy = False

    def close(self):
        self.busy = False


@pytest.fixture(scope="session")
def nurseries():
    pool = []

    def take():
        free = next((nursery for nursery in pool if not nursery.busy), None)
        if free is None:
            pool.append(free := SharedNursery())
        free.busy = True
        return free

    yield take
    for nursery in pool:
        Nursery.close(nursery)


@pytest.fixture(scope="session")
def logged_out_clis(tmp_path_factory):
    """Hides any real claude or codex behind programs that are not logged in."""
    folder = tmp_path_factory.mktemp("bin")
    for name in ("claude", "codex"):
        (folder / name).write_text("#!/bin/sh\nexit 1\n")
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, logged_out_clis):
    monkeypatch.setenv("PATH", f"{logged_out_clis}{os.pathsep}{os.environ['PATH']}")
    for name in os.environ:
        if re.search(r"(?i)^SMITHERS_|_(API_KEY|AUTH_TOKEN|API_BASE|BASE_URL|PROXY)$|^(NO_COLOR|VISUAL|PAGER)$", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("STAND_IN_SECONDS", "0")


@pytest.fixture
def project(tmp_path, monkeypatch, capfd, nurseries):
    root = tmp_path / "acme"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for module in (nursery_module, supervisor_module):
        monkeypatch.setattr(module, "Nursery", nurseries)
    return Folder(Path.cwd(), capfd)


@pytest.fixture
def provider(monkeypatch):
    """The model of every `Agent()`, on the direct path."""
    server = Provider()
    monkeypatch.setenv("SMITHERS_MODEL", "openai/test")
    monkeypatch.setenv("SMITHERS_BASE_URL", server.url)
    yield server
    server.close()
