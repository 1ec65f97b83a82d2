"""A real `dask scheduler` and real `dask worker` processes, all on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from tui_support import tui

import smithers_tui
from smithers_tui.engine.cluster import cluster as cluster_module
from smithers_tui.engine.cluster import limits

FLOW = """
from smithers_tui.scorers import scorer
from smithers_tui.tools import read, write
from helper import GREETING

@scorer
def half(given):
    return 0.5

echo = FunctionAgent(lambda prompt: prompt)
greet = Task("greet", agent=echo, prompt=Path("prompts/greet.md"), scorers={"half": half})

@task
async def begin() -> dict:
    await write("note.txt", GREETING)
    return {}

@task
async def look(gate: str, mark: str) -> dict:
    if gate == "crash":
        os._exit(3)
    if gate == "open":
        Path(__file__).with_name(mark).read_text()
    if gate == "import":
        __import__(mark)
    if gate:
        Path(gate, f"{os.environ['WORKER']}-{mark}-{os.getpid()}").touch()
        while not Path(gate, "open").exists():
            await asyncio.sleep(0.02)
    files = sorted(str(path) for path in Path().rglob("*") if path.is_file() and "pycache" not in str(path))
    seen = {name: os.environ.get(name) for name in ("WORKER", "OUR_API_KEY", "FILE_API_KEY")}
    return {"note": GREETING in await read("note.txt"), "files": files, "seen": seen}

@workflow
async def flow(gate: str = "", mark: str = ""):
    await greet(name="x")
    await begin()
    await look(gate, mark)
"""


class Dask:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        (folder / "tmp").mkdir()
        file = folder / "scheduler.json"
        self._start("scheduler", "--port=0", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={file}")
        self._until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.workers = {}

    def _start(self, *arguments, log="scheduler", **environment):
        command = [sys.executable, "-m", "dask", *arguments, "--host=127.0.0.1", "--no-dashboard"]
        with (self.folder / f"{log}.log").open("w") as file:
            inherited = {name: os.environ[name] for name in ("PATH", "HOME", "PYTHONPATH") if name in os.environ}
            process = subprocess.Popen(command, cwd=self.folder, env=inherited | environment, stderr=file)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def _until(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, (self.folder / "scheduler.log").read_text()
            time.sleep(0.05)

    def need(self, *names):
        """These workers, alive and registered."""
        flags = ("--no-nanny", "--nthreads=1", "--dashboard-address=127.0.0.1:0", f"--local-directory={self.folder}")
        for name in names:
            if name not in self.workers:
                self.workers[name] = self._start(
                    "worker", self.address, *flags, log=name, WORKER=name, TMPDIR=str(self.folder / "tmp")
                )
        self._until(lambda: all("Registered to" in (self.folder / f"{name}.log").read_text() for name in names))

    def copies(self):
        return list(self.folder.glob("dask-scratch-space/*/smithers-*"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Dask(tmp_path_factory.mktemp("dask"), stack)


@pytest.fixture
def dask(cluster):
    cluster.need("one", "two")
    return cluster


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def cases(project, count, gate=""):
    expected = {"outputContains": {"look": [{"note": True}]}}
    made = [{"id": f"c{n}", "input": {"gate": str(gate), "mark": f"c{n}"}, "expected": expected} for n in range(count)]
    project.cases(*made)
    return made


@pytest.fixture(autouse=True)
def suite(project):
    project.workflow(FLOW)
    project.write("helper.py", "GREETING = 'hello'\n")
    project.write("prompts/greet.md", "Greet {{ name }}")
    project.write(".env", "FILE_API_KEY=from-the-file-123\n")
    git("init")
    git("add", "-f", ".")
    project.write("untracked.txt", "private")
    cases(project, 4)


def start(project, dask, *flags):
    return project.spawn("eval", "flow.py", "--scheduler", dask.address, "--format", "json", *flags)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def test_cases_run_on_both_workers_with_only_tracked_files_and_their_own_keys(project, dask, monkeypatch):
    monkeypatch.setenv("OUR_API_KEY", "ours-alone-123")
    done = project.eval("--scheduler", dask.address, "-j", "4")
    assert (done.code, done.err) == (0, "")
    looks = [result["output"]["look"][0] for result in done.results.values()]
    assert {look["seen"].pop("WORKER") for look in looks} == {"one", "two"}
    assert all(look["seen"] == {"OUR_API_KEY": None, "FILE_API_KEY": None} for look in looks)
    assert looks[0]["files"] == ["flow.py", "helper.py", "prompts/greet.md"]
    assert b"dask-scratch-space" not in project.stored_bytes()
    assert [row["score"] for row in project.cli("scores", "--format", "json").json["scores"]][:1] == [0.5]
    project.wait_for(lambda: not dask.copies())


def test_a_crash_or_a_file_that_was_not_sent_costs_only_its_own_case(project, dask):
    project.write("late.py", "")
    wants = {"unsent": ("open", "untracked.txt"), "late": ("import", "late"), "absent": ("open", "nowhere.txt")}
    lacking = ({"id": name, "input": {"gate": gate, "mark": mark}} for name, (gate, mark) in wants.items())
    project.cases(*cases(project, 4), {"id": "crash", "input": {"gate": "crash"}}, *lacking)
    done = project.eval("--scheduler", dask.address, "-j", "5")
    unsure = dict.fromkeys(("crash", "unsent", "late"), "inconclusive")
    assert done.verdicts == {**{f"c{n}": "pass" for n in range(4)}, **unsure, "absent": "fail"}
    assert done.results["unsent"]["fault"]["message"].startswith("untracked.txt is on this machine")
    assert "exited with code 3" in done.results["crash"]["error"]["message"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_stays_on_the_workers_after_the_command_is_ended(project, dask, tmp_path, how):
    (gate := tmp_path / "gate").mkdir()
    cases(project, 2, gate)
    before = dask.copies()
    with start(project, dask, "-j", 2) as process:
        project.wait_for(lambda: len(list(gate.iterdir())) == 2 or process.poll())
        assert dask.copies()
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]
    project.wait_for(lambda: not any(is_running(path.name.split("-")[2]) for path in gate.iterdir()))
    project.wait_for(lambda: set(dask.copies()) <= set(before))
    (gate / "open").touch()
    for scratch in (dask.folder / "tmp").iterdir():
        shutil.rmtree(scratch)
    if how == signal.SIGKILL:
        assert project.eval("--resume").verdicts == {"c0": "pass", "c1": "pass"}


async def test_the_tui_and_run_suite_use_it_too(project, dask):
    assert (await smithers_tui.run_suite("flow.py", scheduler=dask.address, concurrency=2)).passed
    async with tui(workflow="flow.py", scheduler=dask.address, concurrency=2) as ui:
        await ui.finished(2)
        run = ui.app.bench.view.run
        assert run.tally.passed == 4
        assert Path(run.workflow.tasks[0].path) == project.root / "prompts/greet.md"


def test_a_module_that_git_does_not_track_is_explained(project, dask):
    git("rm", "--cached", "helper.py")
    done = project.eval("--scheduler", dask.address)
    assert (done.code, "No module named 'helper'" in done.err, "files that git tracks" in done.err) == (4, True, True)


def test_workers_that_would_use_different_models_are_refused(project, dask, provider):
    agent = f"""Agent("openai/" + os.environ["WORKER"], base_url="{provider.url}")"""
    project.workflow(FLOW.replace("agent=echo", f"agent={agent}"))
    done = project.eval("--scheduler", dask.address, "-j", "2")
    assert (done.code, "and another uses" in done.err, provider.requests) == (4, True, [])


def test_what_cannot_work_there_is_refused(project, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.2)
    project.workflow(FLOW, "new.py")
    project.write("old.tsx", "")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        for arguments, said in [
            (["flow.py", "--allow-side-effects"], "does not work with --allow-side-effects"),
            (["flow.py", "--watch"], "does not work with --watch"),
            (["flow.py", "--root", "."], "does not work with --root"),
            (["old.tsx"], "does not work with a .tsx"),
            (["new.py"], "new.py is not one"),
            (["flow.py"], f"no Dask scheduler answers at {address}"),
        ]:
            done = project.cli("eval", *arguments, "--scheduler", address)
            assert (done.code, said in done.err) == (4, True), done.err
        monkeypatch.setattr(limits, "find_spec", lambda name: None)
        assert "pip install distributed" in project.eval("--scheduler", address).err


# Last, since each worker that is killed must be started again for the next test.
@pytest.mark.parametrize("at_once", [6, 1])
def test_killing_a_worker_loses_no_case(project, dask, tmp_path, at_once):
    (gate := tmp_path / "gate").mkdir()
    cases(project, 10, gate)
    with start(project, dask, "-j", at_once) as process:
        try:
            project.wait_for(lambda: len(list(gate.iterdir())) == at_once or process.poll())
            name, _, pid = min(gate.iterdir()).name.split("-")
            dask.workers.pop(name).kill()
            project.wait_for(lambda: not is_running(pid))
        finally:
            (gate / "open").touch()
        out, err = process.communicate()
    assert (process.returncode, err) == (0, "")
    results = json.loads(out)["eval"]["results"]
    assert [result["caseId"] for result in results] == [f"c{n}" for n in range(10)]
    assert name not in {result["output"]["look"][0]["seen"]["WORKER"] for result in results}
