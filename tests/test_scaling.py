import errno
import json
import subprocess
import sys
import threading
import time
from tempfile import SpooledTemporaryFile
from types import SimpleNamespace

import pytest
from provider import Response

from smithers_tui.engine.runner import crew, pace
from smithers_tui.engine.suite import draft

PIDS = """
@task
async def where(spin: float):
    await asyncio.sleep(0.02)
    end = time.process_time() + spin
    while time.process_time() < end:
        pass
    return os.getpid()
@workflow
async def flow(spin: float = 0):
    await where(spin)
"""


def processes(result):
    return {item["output"]["where"][0]["value"] for item in result.report["results"]}


def test_workers_spread_cases_over_processes(project):
    project.workflow(PIDS)
    project.cases(*[{}] * 200)
    result = project.eval("-j", 6, "--workers", 3)
    assert (result.code, len(processes(result))) == (0, 3)


def test_a_runner_that_only_waits_is_left_alone(project, monkeypatch):
    monkeypatch.setattr(crew, "WORTH_SECONDS", 0)
    project.workflow(PIDS)
    project.cases(*[{}] * 100)
    assert len(processes(project.eval("-j", 2))) == 1


def test_a_saturated_runner_gets_company(project, monkeypatch):
    monkeypatch.setattr(crew, "WORTH_SECONDS", 0)
    monkeypatch.setattr(crew, "cores", lambda: 2)
    project.workflow("from smithers_tui.engine.runner import link\nlink.SATURATED = 0.05" + PIDS)
    project.cases(*[{"input": {"spin": 0.02}}] * 100)
    result = project.eval("-j", 4)
    assert (result.code, len(processes(result))) == (0, 2)


def test_auto_concurrency_grows_to_a_providers_limit_and_loses_no_case(project, provider):
    project.workflow("ask = Task('ask', agent=Agent(), prompt='hi')\n@workflow\nasync def flow(): await ask()")
    project.cases(*[{}] * 300)
    slots, refused = threading.Semaphore(6), []

    def answer(request):
        if not slots.acquire(blocking=False):
            refused.append(request)
            return Response(status=429, headers={"retry-after": "0.1"})
        time.sleep(0.03)
        slots.release()
        return "ok"

    provider.answer = answer
    assert project.eval("-j", "auto").code == 0
    assert 0 < len(refused) < 300


def test_slots_open_one_after_another_up_to_the_limit(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(pace, "time", clock)
    staggered, opened = pace.Pace(3, stagger=1), []
    for now in (0, 1.5, 2.5, 99):
        clock.monotonic = lambda now=now: now
        opened.append(staggered.slots)
    assert (opened, pace.Pace(3, stagger=0).slots) == ([1, 2, 3, 3], 3)


def test_a_runner_is_the_same_whether_its_nursery_was_forked_or_started_anew(project):
    project.workflow("""
        @workflow
        async def flow():
            streams = [os.path.samestat(os.fstat(n), os.stat(os.devnull)) for n in range(3)]
            main = getattr(sys.modules["__main__"], "__file__", None)
            return {"argv": sys.argv, "main": main, "streams": streams, "open": len(os.listdir("/dev/fd"))}
    """)
    project.cases({})
    anew = project.eval().only["output"]
    command = [sys.executable, "-m", "smithers_tui", "eval", "flow.py", "-c", "evals/smoke.jsonl", "--format", "json"]
    with project.write("inherited", "").open() as inherited:
        forked = subprocess.run(command, capture_output=True, pass_fds=[inherited.fileno()])
    assert json.loads(forked.stdout)["eval"]["results"][0]["output"] == anew


def test_a_nursery_that_cannot_import_says_why(project):
    project.workflow(PIDS)
    project.cases({})
    project.write("jinja2.py", "raise ImportError('this copy is broken')")
    process = project.spawn("eval", "flow.py", "-c", "evals/smoke.jsonl")
    assert process.communicate()[1] == "Error: Cannot start a runner process: ImportError: this copy is broken\n"


@pytest.mark.parametrize("temporary_folder", ["has room", "fills up"])
def test_a_report_that_was_drafted_during_the_run_is_the_report_of_the_store(project, monkeypatch, temporary_folder):
    class Filling(SpooledTemporaryFile):
        def write(self, data):
            written.append(data)
            if temporary_folder == "fills up" and len(written) > 3:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    written = []
    monkeypatch.setattr(draft, "SpooledTemporaryFile", Filling)
    monkeypatch.setattr(draft, "IN_MEMORY_BYTES", 1000)
    project.workflow("@workflow\nasync def flow(wait: float):\n    await asyncio.sleep(wait)\n    return wait")
    waits = [0.02, 0, 0, 0.1, 0, 0.01] * 6 + [0.5]
    project.cases(*({"input": {"wait": wait}, "tags": [f"t{n % 3}"]} for n, wait in enumerate(waits)))
    result = project.eval("-j", 4, "--tag", "t0", "--tag", "t2", "--repeat", 2, "--no-include-input", "-r", "out.json")
    assert len(written) > 3 and len(result.results) == 25
    assert result.out.strip() == f'{{"eval": {project.read("out.json")}}}'
