""".tsx workflows, on a stand-in for Smithers: finding it, batches, blame, faults and refusals."""

import json
import os
import signal
import sys
from pathlib import Path
from random import Random

import pytest

from smithers_tui.engine.upstream.errors import fault_from

FAKE = Path(__file__).parent / "upstream_project/fake_bun.py"
WORKFLOW = ".smithers/workflows/triage.tsx"


def install(project, folder="node_modules", package="smithers-orchestrator"):
    manifest = {"version": "0.32.0", "bin": {"smithers": "./src/bin/smithers.js"}}
    project.write(f"{folder}/{package}/package.json", json.dumps(manifest))
    project.write(f"{folder}/.bin/bun", f'#!/bin/sh\nexec "{sys.executable}" -S "{FAKE}" "$@"\n').chmod(0o755)


@pytest.fixture(autouse=True)
def workflow(project):
    project.write(WORKFLOW, "export default smithers(() => null);")
    install(project)


def case(ticket, error=None, **other):
    return {"id": ticket, "input": {"ticket": ticket, "error": error}, **other}


def run(project, *cases, flags=()):
    project.cases(*cases)
    return project.cli("eval", "--format", "json", *flags)


def ran(project):
    return [row.split() for row in project.read("ran.txt").splitlines()]


def test_cases_share_a_process_and_are_graded_by_us(project):
    exact = {"output": {"classify": [{"category": "billing"}]}}
    exited = run(
        project,
        case("a", expected=exact),
        case("b", expected={"outputContains": {"draft": {"$absent": False}}}),
        case("c", {"message": "no such order"}, expected={"status": "failed", "errorContains": "no such order"}),
        case("d", {"code": "ConnectionRefused"}, expected={"status": "failed"}),
    )
    assert exited.verdicts == {"a": "pass", "b": "fail", "c": "pass", "d": "inconclusive"}
    assert exited.results["a"]["output"] == {
        "classify": [{"nodeId": "classify", "iteration": 0, "category": "billing"}]
    }
    assert exited.results["c"]["error"]["message"] == "no such order (Task failed: classify)"
    assert len({pid for pid, _ in ran(project)}) == 1
    assert (exited.report["tokens"]["total"], exited.report["costUsd"]) == (70, None)


def test_a_long_suite_takes_few_processes(project):
    assert run(project, *(case(f"c{number}") for number in range(100))).code == 0
    assert len(ran(project)) == 100 and len({pid for pid, _ in ran(project)}) <= 10


def test_an_edit_to_an_import_during_the_run_is_noted(project):
    assert "edited during this run" not in str(run(project, case("a")).report["notes"])
    assert "edited during this run" in str(run(project, case("edit")).report["notes"])


def test_a_continued_run_is_not_graded_by_its_successor(project):
    assert run(project, case("again")).only["status"] == "continued"


@pytest.mark.parametrize(("concurrency", "tries"), [(1, 1), (2, 2)])
def test_a_timeout_is_its_own_cases_and_is_confirmed_alone_if_it_had_company(project, concurrency, tries):
    exited = run(project, case("a"), case("hang"), case("b"), flags=("--timeout", 1, "-j", concurrency))
    assert exited.verdicts == {"a": "pass", "hang": "fail", "b": "pass"}
    assert sorted(ticket for _, ticket in ran(project)) == ["a", "b", *["hang"] * tries]


@pytest.mark.parametrize("culprit", ["exit", "terminate"])
def test_only_the_case_that_ends_the_process_is_inconclusive(project, culprit):
    exited = run(project, case("a"), case(culprit), case("b"))
    assert exited.verdicts == {"a": "pass", culprit: "inconclusive", "b": "pass"}


def test_upstreams_own_trouble_is_no_verdict(project):
    project.write("broken", "")
    exited = run(project, case("a"), case("b", expected={"status": "failed"}))
    assert exited.code == 5 and set(exited.verdicts.values()) == {"inconclusive"}
    assert "the database is locked" in exited.results["a"]["fault"]["message"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_however_we_end_upstream_is_stopped_and_its_files_go(project, number):
    project.cases(case("hang"))
    with project.spawn("eval") as process:
        pid = int(project.wait_for(lambda: (project.root / "ran.txt").exists() and ran(project))[0][0])
        flags = json.loads(project.read("flags.json"))
        assert os.getpgid(pid) == pid
        process.send_signal(number)
    project.wait_for(lambda: not Path(flags[flags.index("--log-dir") + 1]).exists())
    assert (project.root / "told-to-stop").exists()


@pytest.mark.parametrize(
    ("error", "of_agent", "code"),
    [
        ({"message": "ECONNREFUSED 429"}, True, None),
        ({"code": "SESSION_ERROR", "cause": {"code": "ENOTFOUND"}}, False, "DNS_FAILED"),
        (
            {"name": "AI_RetryError", "lastError": {"name": "AI_APICallError", "statusCode": 529}},
            False,
            "PROVIDER_DOWN",
        ),
        ({"name": "AI_LoadAPIKeyError"}, True, "KEY_MISSING"),
        ({"status": 500}, False, None),
        ({"status": 401}, True, "KEY_REJECTED"),
        ({"code": "ENOENT", "path": "git"}, False, "PROGRAM_MISSING"),
        ({"code": "ENOENT", "path": "orders.csv", "syscall": "open"}, False, None),
        ({"code": "TASK_TIMEOUT"}, True, "PROVIDER_TIMEOUT"),
        ({"code": "TASK_TIMEOUT"}, False, None),
        ("a thrown string", False, None),
    ],
)
def test_faults_are_told_by_codes(error, of_agent, code):
    fault = fault_from(error, of_agent=of_agent)
    assert (fault and fault.code) == code


def test_whatever_is_wrong_in_an_event_its_case_runs_once_and_a_failure_never_passes(project):
    odd = [None, True, -1, 2**70, 1.5, "", "\ud800", [], [None], {}, {"code": [], "cause": 1, "stack": 2, "status": []}]
    keys = ["type", "runId", "nodeId", "iteration", "attempt", "timestampMs", "error", "inputTokens", "status"]
    kinds = ["NodeStarted", "NodeFinished", "NodeFailed", "RunFailed", "RunFinished", "TokenUsageReported"]
    choice, cases = Random(0).choice, []
    for number in range(200):
        damage = {choice(kinds): {choice(keys): choice(odd)} for _ in range(2)}
        damage["printed"] = choice(["[eval:batch] c9999 -> x", "[eval:batch] c0 -> eval-c0", "timestamp= runId= \0"])
        cases.append(case(f"c{number}", {"message": "no"} if number % 2 else None))
        cases[-1]["input"]["damage"] = damage
    exited = run(project, *cases, flags=("-j", 16))
    verdicts = list(exited.verdicts.values())
    assert (set(verdicts[::2]), set(verdicts[1::2])) == ({"pass", "inconclusive"}, {"fail", "inconclusive"})
    assert len(ran(project)) == 200


@pytest.mark.parametrize("damage", [{"caseId": []}, {"output": {"classify": 1}}, {"durationMs": None}])
def test_a_report_that_cannot_be_read_is_no_verdict(project, damage):
    exited = run(project, {"input": {"ticket": "a", "damage": {"result": damage}}})
    assert (exited.code, exited.only["fault"]["code"], len(ran(project))) == (5, "UPSTREAM_FAILED", 1)


def test_flags_reach_upstream(project):
    run(project, case("a"), flags=("--allow-network", "--root", "evals", "--max-concurrency", 2))
    said = " ".join(json.loads(project.read("flags.json")))
    assert "--allow-network" in said and f"--root {project.root}/evals" in said and "--max-concurrency 2" in said


@pytest.mark.parametrize(
    ("other", "flags", "said"),
    [
        ({"approvals": {"large": True}}, (), 'smoke.jsonl:1: "approvals" works only with a Python workflow'),
        ({"expected": {"attempts": {"classify": 1}}}, (), '"attempts" works only'),
        ({"expected": {"outputContains": {"clasify": []}}}, (), 'Did you mean "classify"'),
        ({}, ("--agent-model", "openai/x"), "--agent-model cannot"),
        ({}, ("--max-cost", 1), "--max-cost cannot"),
        ({}, ("triage:main",), "its default export"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_runs(project, other, flags, said):
    exited = run(project, case("a", **other), flags=flags)
    assert exited.code == 4 and said in exited.json["message"]
    assert not (project.root / "flags.json").exists()


@pytest.mark.parametrize("command", [("optimize", "triage", "--provider", "heuristic"), ("up", "triage")])
def test_commands_that_reach_inside_a_workflow_refuse(project, command):
    project.cases(case("a"))
    exited = project.cli(*command)
    assert exited.code == 4 and "only with a Python workflow" in exited.err


def test_the_nearest_install_runs_it_and_the_plan_says_what_does_not_apply(project):
    install(project, ".smithers/node_modules", "smthrs")
    (note,) = run(project, case("a"), flags=("--dry-run",)).json["suite"]["notes"]
    assert note.startswith("smthrs 0.32.0") and "sandbox" in note


def test_without_an_install_no_other_smithers_is_tried(project):
    (project.root / "node_modules/smithers-orchestrator/package.json").unlink()
    exited = run(project, case("a"))
    assert exited.code == 4 and "no node_modules above it" in exited.json["message"]


def test_an_id_means_the_python_workflow_if_there_are_both(project):
    project.workflow("@workflow\nasync def triage(): ...", ".smithers/workflows/triage/workflow.py")
    project.write("smithers.toml", f'[suites.smoke]\nworkflow = "{WORKFLOW}"\n')
    paths = [run(project, {}, flags=(*given, "-n")).json["suite"]["workflowPath"] for given in (["triage"], [])]
    assert paths == [".smithers/workflows/triage/workflow.py", WORKFLOW]
