"""What goes wrong around a workflow costs only its own case, and never becomes a wrong verdict."""

import socket

import chaos
import pytest

from smithers_tui.engine.runner import batch

ACTING = """
import ctypes, resource, socket, subprocess
@task
async def step(code: str):
    await asyncio.sleep(0.05)
    exec(code)
    if "forever" in code:
        await asyncio.Event().wait()
    return "done"
@workflow
async def flow(code: str = "", catch: bool = False):
    try:
        await step(code)
    except Exception:
        if not catch:
            raise
"""


def acting(project, **codes):
    project.workflow(ACTING)
    project.cases(*({"id": name, "input": {"code": code}} for name, code in codes.items()))


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


def test_printing_and_exiting_leave_stdout_one_document(project):
    acting(project, prints="print('noise'); os.system('echo more; echo more >&2')", exits="sys.exit(0)", fine="")
    result = project.eval("-j", 3)
    assert result.verdicts == {"prints": "pass", "exits": "fail", "fine": "pass"}
    assert "noise" not in result.err
    run_id = result.results["prints"]["runId"]
    assert project.cli("inspect", run_id, "--format", "json").json["run"]["log"] == "noise\n"


@pytest.mark.parametrize("concurrency", [1, 5])
def test_one_raises_and_one_never_returns(project, concurrency):
    acting(project, a="", raises="1 / 0", b="", hangs="'forever'", c="")
    result = project.eval("--timeout", 1.5, "-j", concurrency)
    assert result.verdicts == {"a": "pass", "raises": "fail", "b": "pass", "hangs": "fail", "c": "pass"}
    assert result.report["summary"]["byStatus"] == {"cancelled": 1, "failed": 1, "finished": 3}


def test_a_case_that_runs_out_of_time_never_passes(project):
    project.workflow(ACTING)
    project.cases({"input": {"code": "'forever'"}, "expected": {"status": "cancelled"}})
    assert project.eval("--timeout", 0.3).code == 1


def test_running_out_of_time_on_a_provider_is_inconclusive(project, provider):
    project.workflow("""
        ask = Task("ask", agent=Agent(), prompt="hi")
        brisk = Task("brisk", agent=Agent(), prompt="hi", timeout=0.2)
        @workflow
        async def flow(hurry: bool):
            await (brisk() if hurry else ask())
    """)
    project.cases({"id": "case", "input": {"hurry": False}}, {"id": "task", "input": {"hurry": True}})
    provider.answer = provider.hang
    assert project.eval("--timeout", 1).verdicts == {"case": "inconclusive", "task": "inconclusive"}


def test_a_case_that_kills_its_runner_or_fills_its_memory_costs_only_itself(project):
    killers = {"exits": "os._exit(0)", "segfaults": "ctypes.string_at(0)", "killed": "os.kill(os.getpid(), 9)"}
    hog = "resource.setrlimit(resource.RLIMIT_AS, (2**35, 2**35)); bytes(2**36)"
    acting(project, a="", **killers, b="", hog=hog, c="")
    result = project.eval("-j", 4)
    assert [case for case, verdict in result.verdicts.items() if verdict == "pass"] == ["a", "b", "c"]
    faults = {case: found["fault"]["code"] for case, found in result.results.items() if found["inconclusive"]}
    assert (result.code, faults) == (5, {**dict.fromkeys(killers, "RUNNER_DIED"), "hog": "OUT_OF_MEMORY"})


def test_a_thread_that_never_ends_and_endless_recursion_fail_alone(project):
    project.workflow("""
        import threading
        @task
        def step(how):
            return {"block": threading.Event().wait, "recurse": lambda: step.function(how), "": str}[how]()
        @workflow
        async def flow(how=""):
            await step(how)
    """)
    project.cases(*({"id": how or "fine", "input": {"how": how}} for how in ("block", "recurse", "")))
    assert project.eval("--timeout", 0.7).verdicts == {"block": "fail", "recurse": "fail", "fine": "pass"}


@pytest.mark.parametrize("code", ["while True: pass", "time.sleep(1.4)"])
def test_a_case_that_blocks_the_event_loop_fails_alone(project, monkeypatch, code):
    monkeypatch.setattr(batch, "GRACE_SECONDS", 0.8)
    acting(project, blocker=code, a="", b="")
    assert project.eval("-j", 3, "--timeout", 1).verdicts == {"blocker": "fail", "a": "pass", "b": "pass"}


def test_faults_are_told_by_type_and_cause_never_by_words(project, closed_port):
    refused = f"socket.create_connection(('127.0.0.1', {closed_port}))"
    acting(
        project,
        refused=refused,
        wrapped=f"try: {refused}\nexcept OSError: raise ValueError('no data') from None",
        library=f"import httpx; httpx.get('http://127.0.0.1:{closed_port}')",
        grouped="raise ExceptionGroup('both', [ValueError(), ConnectionResetError()])",
        program="subprocess.run(['no-such-program-here'])",
        memory="raise MemoryError",
        declared="raise HarnessFault('the database is down')",
        words="raise ValueError('ECONNREFUSED: connection refused, rate limit 429')",
        file="open('no-such-file')",
    )
    verdicts = project.eval().verdicts
    assert [case for case, verdict in verdicts.items() if verdict != "inconclusive"] == ["words", "file"]
    assert verdicts["words"] == verdicts["file"] == "fail"


def test_a_fault_holds_even_if_caught_or_expected_unless_it_is_named(project):
    project.workflow(ACTING)
    reset = {"code": "raise ConnectionResetError('order not found')"}
    project.cases(
        {"id": "caught", "input": {**reset, "catch": True}},
        {"id": "expects-failure", "input": reset, "expected": {"status": "failed"}},
        {"id": "same-words", "input": reset, "expected": {"status": "failed", "errorContains": "not found"}},
        {"id": "named", "input": reset, "expected": {"status": "failed", "errorContains": "ConnectionResetError"}},
        {"id": "named-but-not-held", "input": reset, "expected": {"errorContains": "connection reset by the shop"}},
    )
    assert list(project.eval().verdicts.values()) == ["inconclusive"] * 3 + ["pass", "inconclusive"]


def test_error_contains_looks_at_causes_and_at_case(project):
    project.workflow(ACTING)
    chained = {"code": "raise RuntimeError('outer') from KeyError('Inner')"}
    project.cases(
        *(
            {"id": f"n{n}", "input": chained, "expected": {"status": "failed", "errorContains": text}}
            for n, text in enumerate(["Inner", "inner"])
        )
    )
    assert project.eval().verdicts == {"n0": "pass", "n1": "fail"}


def test_a_regex_that_never_ends_gives_no_verdict(project):
    project.workflow("""
        from smithers_tui.engine import limits
        limits.MATCH_SECONDS = 0.1
        @workflow
        async def flow():
            return "a" * 5000 + "!"
    """)
    project.cases({"expected": {"outputContains": {"output": {"text": {"$regex": "^(a|aa)+$"}}}}})
    assert project.eval().only["fault"]["code"] == "MATCH_TIMEOUT"


def test_a_key_that_user_code_handles_is_graded_but_never_stored(project):
    key = "sk-live-0123456789abcdef"
    project.write(".env", f"SHOP_API_KEY={key}")
    project.workflow("""
        @task
        def leak(key):
            print(key)
            return key
        @workflow
        async def flow():
            raise ValueError(await leak(os.environ["SHOP_API_KEY"]))
    """)
    project.cases({"expected": {"outputContains": {"leak": {"text": {"$length": len(key)}}}}})
    result = project.eval()
    assert result.only["assertions"][1]["passed"]
    assert key not in result.out + result.err + project.cli("eval", "flow.py").out
    assert key[:8].encode() not in project.stored_bytes()


def test_a_provider_that_misbehaves_causes_no_wrong_verdict(project, provider):
    hurry = "from smithers_tui.engine.agents import health\nhealth.BACKOFF_SECONDS = (0.02, 0.05, 0.1, 0.2)\n"
    project.write("flow.py", chaos.FLOW + hurry)
    project.write("evals/smoke.jsonl", chaos.cases(150))
    chaos.misbehave(provider, seed=0)
    report = project.eval("-j", 150).report
    assert chaos.wrong_verdicts(report) == []
    assert report["summary"]["passed"] > 25
