"""Waits, real runs, resuming, and the scripting of cases."""

import json
import signal
import time

import crashing
import pytest

import smithers_tui

FLOW = """
def did(what):
    with open("did.log", "a") as log:
        log.write(what + " ")

@task
async def look(delay=0):
    await asyncio.sleep(delay)
    did("look")
    return {"amount": 900}

@task(side_effect=True, retries=2, backoff=600)
def refund(amount: int) -> dict:
    did("refund")
    return {"refunded": amount}

@workflow
async def flow(mode: str = "approve", left: int = 0):
    order = await look()
    if mode == "approve":
        decision = await approval("large", title=f"Refund {order['amount']}?")
        await refund(order["amount"])
        return decision.note
    if mode == "lenient":
        return bool(await approval("large", title="?", on_deny="continue"))
    if mode == "twice":
        return [(await approval("large", title="?", on_deny="continue")).approved for _ in range(2)]
    if mode == "event":
        return [await wait_for_event("ready"), await wait_for_event("paid")]
    if mode == "timer":
        await sleep(left or 0.3)
    if mode == "continue" and left:
        continue_as_new(mode=mode, left=left - 1)
    if mode == "queue":
        did(await wait_for_event("job"))
        await wait_for_event("next")
        continue_as_new(mode=mode)
    if mode == "spin":
        continue_as_new(mode=mode if left < 200 else "approve", left=left + 1)
    if mode == "swallow":
        try:
            await asyncio.gather(approval("large", title="?"), look(0.2))
        except BaseException:
            await refund(1)
    if mode == "race":
        paid, timer = asyncio.create_task(wait_for_event("paid")), asyncio.create_task(sleep(0.3))
        await asyncio.wait([paid, timer], return_when=asyncio.FIRST_COMPLETED)
        late = not paid.done()
        paid.cancel()
        await approval("large", title="late" if late else "in time")
        return late
    if mode == "slow":
        await look(600)
"""
STUB = {"refund": {"refunded": 1}}


@pytest.fixture
def flow(project):
    project.workflow(FLOW)
    project.write("did.log", "")
    return project


def do(project, *arguments):
    result = project.cli(*arguments, "--format", "json")
    return result.code, result.json.get("run", result.json)


def up(project, **given):
    return do(project, "up", "flow.py", "--run-id", "r", "--input", json.dumps(given))


def returned(run):
    (row,) = run["output"]["output"]
    return row.get("value", row.get("text"))


def test_all_seven_statuses_can_be_reached_and_graded(flow):
    cases = {
        "finished": {"approvals": {"large": True}, "stubs": STUB},
        "failed": {"approvals": {"large": False}},
        "cancelled": {"approvals": {"large": True}, "cancelAt": "refund"},
        "continued": {"input": {"mode": "continue", "left": 1}},
        "waiting-approval": {},
        "waiting-event": {"input": {"mode": "event"}, "events": {"ready": 1}},
        "waiting-timer": {"input": {"mode": "timer"}},
    }
    so_far = {"look": {"amount": 900}}
    flow.cases(*({"id": s, "expected": {"status": s, "outputContains": so_far}, **case} for s, case in cases.items()))
    result = flow.eval("-j", 7)
    assert (result.code, result.report["summary"]["byStatus"]) == (0, dict.fromkeys(cases, 1))
    assert "refund" not in flow.read("did.log")
    assert do(flow, "approve", result.results["waiting-approval"]["runId"])[0] == 4


def test_scripts_answer_waits(flow):
    def case(mode, value, **script):
        return {"input": {"mode": mode}, "expected": {"outputContains": {"output": value}}, **script}

    flow.cases(
        case("approve", {"text": "ok"}, approvals={"large": {"approved": True, "note": "ok"}}, stubs=STUB),
        case("lenient", {"value": False}, approvals={"large": False}),
        case("twice", {"value": {"$literal": [True, False]}}, approvals={"large": [True, False]}),
        case("event", {"value": {"$literal": [None, {"id": 1}]}}, events={"ready": None, "paid": {"id": 1}}),
        {"input": {"mode": "timer", "left": 9999}, "timers": "skip"},
    )
    assert set(flow.eval().verdicts.values()) == {"pass"}


def test_injected_faults_skip_backoff_and_attempts_are_checked(flow):
    base = {"approvals": {"large": True}, "stubs": STUB}
    flow.cases(
        {"id": "retried", **base, "faults": {"refund": 2}, "expected": {"attempts": {"refund": 3, "look": 1}}},
        {"id": "miscounted", **base, "faults": {"refund": 1}, "expected": {"attempts": {"refund": 3}}},
        {
            "id": "exhausted",
            **base,
            "faults": {"refund": 3},
            "expected": {"status": "failed", "errorContains": "INJECTED"},
        },
    )
    assert flow.eval("--timeout", 30).verdicts == {"retried": "pass", "miscounted": "fail", "exhausted": "pass"}


def test_an_eval_has_no_side_effect_unless_it_is_allowed(flow):
    flow.cases({"approvals": {"large": True}})
    assert flow.eval().only["fault"]["code"] == "SIDE_EFFECT_BLOCKED"
    flow.write("smithers.toml", "[suites.smoke.stubs]\nrefund = { refunded = 1 }")
    assert flow.eval().code == 0
    assert "refund" not in flow.read("did.log")
    flow.write("smithers.toml", "")
    assert flow.eval("--allow-side-effects").only["output"]["refund"][0]["refunded"] == 900


def test_approve_resumes_without_repeating_finished_tasks(flow):
    code, run = up(flow)
    assert (code, run["status"], run["waits"][0]["title"]) == (3, "waiting-approval", "Refund 900?")
    assert "waiting-approval  r" in flow.cli("ps").out
    assert up(flow)[0] == do(flow, "approve", "r", "--node", "other")[0] == 4
    code, run = do(flow, "approve", "r", "--note", "fine")
    assert (code, returned(run), flow.read("did.log")) == (0, "fine", "look refund ")
    assert do(flow, "approve", "r")[0] == 4
    assert do(flow, "up", "--resume", "--run-id", "r")[0] == 0
    assert flow.read("did.log") == "look refund "
    assert [a["nodeId"] for a in do(flow, "inspect", "r")[1]["attempts"]] == ["look", "large", "refund"]
    assert "Refund 900?" in flow.cli("inspect", "r").out


def test_deny_fails_the_run(flow):
    up(flow)
    code, run = do(flow, "deny", "r", "--note", "no")
    assert (code, run["error"]["code"], flow.read("did.log")) == (1, "APPROVAL_DENIED", "look ")


def test_one_decision_answers_one_occurrence(flow):
    up(flow, mode="twice")
    assert do(flow, "approve", "r")[0] == 3
    assert returned(do(flow, "deny", "r")[1]) == [True, False]


def test_an_early_signal_is_kept(flow):
    up(flow, mode="event")
    assert do(flow, "signal", "r", "paid", "--data", '{"id": 1}')[0] == 3
    assert returned(do(flow, "signal", "r", "ready")[1]) == [None, {"id": 1}]


def test_resume_wakes_only_timers_that_are_due(flow):
    up(flow, mode="timer")
    do(flow, "up", "flow.py", "--input", '{"mode": "timer", "left": 9999}')
    time.sleep(0.3)
    code, woken = do(flow, "up", "--resume")
    assert (code, [(run["runId"], run["status"]) for run in woken["runs"]]) == (0, [("r", "finished")])


def test_a_race_between_waits_ends_the_same_way_in_every_replay(flow):
    up(flow, mode="race")
    time.sleep(0.3)
    assert do(flow, "up", "--resume", "r")[1]["waits"][0]["title"] == "late"
    do(flow, "signal", "r", "paid")
    assert returned(do(flow, "approve", "r")[1]) is True


def test_continue_as_new_links_its_runs(flow):
    code, last = up(flow, mode="continue", left=2)
    first = do(flow, "inspect", "r")[1]
    assert (code, last["input"]["left"], first["status"]) == (0, 0, "continued")
    assert do(flow, "inspect", first["continuedAs"])[1]["continuedAs"] == last["runId"]


def test_signals_that_a_run_has_not_used_go_to_the_run_that_continues_it(flow):
    up(flow, mode="queue")
    for job in "abc":
        do(flow, "signal", "r", "job", "--data", f'"{job}"')
    do(flow, "signal", "r", "next")
    flow.write("did.log", "")
    assert do(flow, "signal", "r", "next")[1]["waits"][0]["nodeId"] == "next"
    assert flow.read("did.log") == "b look c "


def test_a_cancellation_follows_a_run_that_keeps_continuing(flow):
    owner = flow.spawn("up", "flow.py", "--run-id", "r", "--input", '{"mode": "spin"}')
    flow.wait_for(lambda: flow.read("did.log").count("look") > 1)
    assert do(flow, "cancel", "r")[0] == owner.wait() == 2


def test_a_suspension_lets_siblings_finish_and_cannot_be_swallowed(flow):
    assert up(flow, mode="swallow")[0] == 3
    assert flow.read("did.log") == "look look "


def test_a_replay_that_no_longer_matches_stops_before_any_new_work(flow):
    up(flow)
    flow.workflow(FLOW.replace("order = await look()", "order = await refund(5)"))
    code, run = do(flow, "approve", "r")
    assert (code, run["fault"]["code"], flow.read("did.log")) == (1, "REPLAY_MISMATCH", "look ")
    flow.workflow(FLOW)
    assert do(flow, "up", "--resume", "r")[0] == 0


def test_a_run_has_one_owner_and_can_be_cancelled_under_it(flow):
    owner = flow.spawn("up", "flow.py", "--run-id", "r", "--input", '{"mode": "slow"}')
    flow.wait_for(lambda: flow.read("did.log"))
    assert "Another process" in do(flow, "up", "--resume", "r")[1]["message"]
    assert do(flow, "ps")[1]["runs"][0]["status"] == "running"
    assert do(flow, "cancel", "r")[0] == owner.wait() == 2
    assert do(flow, "up", "--resume", "r")[1]["status"] == "cancelled"


def test_a_run_whose_owner_died_shows_as_interrupted(flow):
    owner = flow.spawn("up", "flow.py", "--run-id", "r", "--input", '{"mode": "slow"}')
    flow.wait_for(lambda: flow.read("did.log"))
    owner.kill()
    owner.wait()
    assert do(flow, "ps")[1]["runs"][0]["status"] == "interrupted"


def test_killed_at_random_points(tmp_path):
    assert crashing.crash_and_resume(tmp_path, kills=4, seed=0) >= 1


THREE_STEPS = """
@task
async def step(case: str, number: int):
    with open("did.log", "a") as log:
        log.write(f"{case}{number} ")
    Path("pid").write_text(str(os.getpid()))
    while (case, number) == ("b", 2) and not Path("go").exists():
        await asyncio.sleep(0.01)
    if (case, number) == ("c", 3) and not Path("up").exists():
        raise HarnessFault("down")
@workflow
async def flow(case):
    for number in (1, 2, 3):
        await step(case, number)
"""


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_an_eval_resumes_task_by_task_and_then_retries_what_was_inconclusive(flow, number, code):
    flow.workflow(THREE_STEPS)
    flow.cases(*({"id": name, "input": {"case": name}} for name in "abc"))
    process = flow.spawn("eval", "flow.py", "-c", "evals/smoke.jsonl", "--run-label", "first")
    flow.wait_for(lambda: "b2" in flow.read("did.log"))
    assert "Another process" in flow.eval("--resume").json["message"]
    process.send_signal(number)
    assert process.wait() == code
    assert number == signal.SIGKILL or "--resume" in process.stderr.read()
    flow.wait_for(lambda: crashing.is_gone(flow.read("pid")))
    flow.write("go", ""), flow.write("did.log", "")
    assert (flow.eval("--resume").code, flow.read("did.log")) == (5, "b2 b3 c1 c2 c3 ")
    flow.write("up", ""), flow.write("did.log", "")
    result = flow.eval("--resume")
    assert (result.code, flow.read("did.log"), result.report["runLabel"]) == (0, "c3 ", "first")
    assert [len(item["output"]["step"]) for item in result.report["results"]] == [3, 3, 3]


@pytest.mark.parametrize("existing", ["", '{"id": "a"}', '{"cases": [\r\n  {"id": "a"}\r\n]}\r\n'])
def test_a_captured_run_passes_as_a_case_with_no_side_effect(flow, existing):
    up(flow)
    do(flow, "approve", "r", "--note", "fine")
    flow.write("evals/smoke.jsonl", existing.encode())
    assert flow.cli("capture", "r", "--cases", "evals/smoke.jsonl").code == 0
    assert flow.cli("capture", "r", "--cases", "evals/smoke.jsonl").code == 4
    assert flow.eval().verdicts["r"] == "pass"
    assert flow.read("did.log").count("refund") == 1


def test_a_capture_expects_only_what_its_case_can_repeat(project):
    project.workflow("""
        @task
        async def receipt():
            return {"number": 1}
        @task(side_effect=True)
        async def pay(amount):
            if not amount:
                raise ValueError("declined")
            return {**await receipt(), "paid": amount}
        @task
        async def explain():
            return {"plan": {"kind": "refund", "steps": [f"Say sorry to the customer, {time.time()}, and pay"]}}
        @workflow
        async def flow(amounts: list[int] = [], events: int = 0):
            await explain()
            for amount in amounts:
                await pay(amount)
            for _ in range(events):
                await wait_for_event("tick")
    """)
    for name, amounts in (("once", [5]), ("twice", [5, 6]), ("declined", [0])):
        project.cli("up", "flow.py", "--run-id", name, "--input", json.dumps({"amounts": amounts}))
        case = project.cli("capture", name, "--cases", "evals/smoke.jsonl").json
        assert case["expected"]["outputContains"]["explain"] == [{"plan": {"kind": "refund"}}]
    assert project.eval().verdicts == dict.fromkeys(("once", "twice", "declined"), "pass")
    up(project, events=2)
    do(project, "signal", "r", "tick")
    assert "No case can repeat r" in project.cli("capture", "r").err


def test_a_real_runs_tools_work_in_the_project(project):
    project.workflow("""
        from smithers_tui.tools import write
        @task
        async def note():
            await write("note.txt", "hello")
        @workflow
        async def flow():
            await note()
    """)
    assert (project.cli("up", "flow.py").code, project.read("note.txt")) == (0, "hello")


async def test_the_same_from_python(flow):
    run = await smithers_tui.run("flow.py", {"mode": "approve"})
    assert (run.status, run.waits[0].node) == ("waiting-approval", "large")
    assert (await smithers_tui.resume(run.run_id)).status == "waiting-approval"
    assert (await smithers_tui.approve(run.run_id)).output["refund"][0]["refunded"] == 900
    run = await smithers_tui.run("flow.py", {"mode": "event"})
    assert (await smithers_tui.signal(run.run_id, "ready", 1)).waits[0].node == "paid"
    assert (await smithers_tui.cancel(run.run_id)).status == "cancelled"
    run = await smithers_tui.run("flow.py")
    assert (await smithers_tui.deny(run.run_id)).error.code == "APPROVAL_DENIED"
