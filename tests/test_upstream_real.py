""".tsx workflows on the real Smithers. Opt in by naming a node_modules that holds it, as docs/smithers.md shows."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from tui_support import tui

from smithers_tui.engine.upstream.install import environment, find_install

MODULES = os.environ.get("SMITHERS_TEST_NODE_MODULES")
pytestmark = pytest.mark.skipif(not MODULES, reason="set SMITHERS_TEST_NODE_MODULES to run against Smithers")
MODULES = MODULES and Path(MODULES).resolve()
WORKFLOW = ".smithers/workflows/triage.tsx"
PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"


@pytest.fixture(autouse=True)
def install(project):
    shutil.copytree(Path(__file__).with_name("upstream_project"), project.root / ".smithers")
    (project.root / "node_modules").symlink_to(MODULES)
    found = find_install(project.root / WORKFLOW, WORKFLOW)
    edit(project, WORKFLOW, "smithers-orchestrator", found.package)
    return found


@pytest.fixture
def refusing():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}/"


def edit(project, name, old, new):
    project.write(name, project.read(name).replace(old, new).encode())


def case(ticket, url=None, **expected):
    return {"input": {"ticket": ticket, **({"url": url} if url else {})}, "expected": expected}


def run(project, cases, *flags):
    project.cases(*({"id": name, **body} for name, body in cases.items()))
    return project.cli("eval", "triage", "--format", "json", *flags)


def looked_up(project):
    """The process and the ticket of each time that the task ran."""
    return [tuple(row.split(" ", 1)) for row in project.read("looked-up.txt").splitlines()]


def test_verdicts_are_upstreams_except_where_we_differ_on_purpose(project, install, refusing):
    billing, tags = {"classify": [{"category": "billing"}]}, [{"name": "order"}, {"urgent": True}]
    whole = {
        "classify": [{"category": "other"}],
        "lookup": [{"tags": [{"name": "order", "urgent": True}, {"name": "order", "urgent": False}]}],
        "draft": [{"reply": "Thanks, we are on it."}],
    }
    same = {
        "no-expectation": (case("hello"), PASS),
        "contains": (case("refund", outputContains=billing), PASS),
        "contains-wrong": (case("crash", outputContains=billing), FAIL),
        "contains-nested": (case("hi", outputContains={"lookup": [{"tags": [{"urgent": False}]}]}), PASS),
        "contains-twice": (case("refund", outputContains={"classify": billing["classify"] * 2}), FAIL),
        "true-is-not-one": (case("hi", outputContains={"lookup": [{"tags": [{"urgent": 1}]}]}), FAIL),
        "no-rows": (case("hi", outputContains={"decision": []}), PASS),
        "output-wrong": (case("hi", output=billing), FAIL),
        "prints": (case("print"), PASS),
        "odd-text": (case('refund 返金 {{x}} <b>& \\ "q"', outputContains=billing), PASS),
        "throws": (case("throw"), FAIL),
        "expects-failure": (case("throw", status="failed"), PASS),
        "expects-failure-wrongly": (case("hi", status="failed"), FAIL),
        "error": (case("throw", status="failed", errorContains="Task failed: lookup"), PASS),
        "error-wrong": (case("throw", status="failed", errorContains="out of stock"), FAIL),
        "render-error": (case("render", status="failed", errorContains="cannot render"), PASS),
        "bad-input": (case(3), FAIL),
        "bad-input-expected": (case(3, status="failed", errorContains="does not match schema"), PASS),
        "approval": (case("large refund", status="waiting-approval", outputContains=billing), PASS),
        "approval-unexpected": (case("large"), FAIL),
        "timer": (case("later", status="waiting-timer"), PASS),
        "refused-in-render": (case("unreachable"), INCONCLUSIVE),
    }
    # Upstream's verdict, then ours.
    differing = {
        "object-for-rows": (case("refund", outputContains={"classify": {"category": "billing"}}), FAIL, PASS),
        "first-fit": (case("hi", outputContains={"lookup": [{"tags": tags}]}), FAIL, PASS),
        "empty-array": (case("hi", outputContains={"draft": []}), PASS, FAIL),
        "no-bookkeeping": (case("hi", output=whole), FAIL, PASS),
        "matcher": (case("hi", outputContains={"draft": [{"reply": {"$contains": "Thanks"}}]}), FAIL, PASS),
        "error-cause": (case("throw", status="failed", errorContains="no such order"), FAIL, PASS),
        "continued": (case("again", status="continued"), FAIL, PASS),
        "continued-unexpected": (case("again"), PASS, FAIL),
        "refused": (case("hi", refusing), FAIL, INCONCLUSIVE),
        "rate-limited": (case("limited"), FAIL, INCONCLUSIVE),
        "missing-program": (case("spawn"), FAIL, INCONCLUSIVE),
        "refused-but-caught": (case("tolerate", refusing), PASS, INCONCLUSIVE),
        "refused-expects-failure": (case("hi", refusing, status="failed"), PASS, INCONCLUSIVE),
    }
    table = {name: (body, verdict, verdict) for name, (body, verdict) in same.items()} | differing
    ours = run(project, {name: row[0] for name, row in table.items()}, "-j", 4)
    flags = ("--cases", "evals/smoke.jsonl", "--report", "theirs.json", "--concurrency", 4, "--format", "json")
    subprocess.run(install.command(install.entry, "eval", "triage", *flags), env=environment(), capture_output=True)
    theirs = type(ours)(0, f'{{"eval": {project.read("theirs.json")}}}', "")
    assert {name: (theirs.verdicts[name], ours.verdicts[name]) for name in table} == {
        name: row[1:] for name, row in table.items()
    }
    compared = project.cli("compare", "theirs.json", ".smithers/evals/smoke.json", "--format", "json").json[
        "comparison"
    ]
    assert compared["edited"] == [] and set(compared["regressed"]) == {"empty-array", "continued-unexpected"}


def test_a_cases_time_is_its_own_and_one_that_hangs_takes_no_other_with_it(project):
    cases = {f"slow-{n}": case("sleep 2500") for n in range(3)}
    cases |= {"hangs": case("sleep 900000"), "agent-hangs": case("stall"), "after": case("hello")}
    exited = run(project, cases, "--timeout", 7)
    assert exited.verdicts == dict.fromkeys(cases, PASS) | {"hangs": FAIL, "agent-hangs": INCONCLUSIVE}
    assert exited.results["hangs"]["status"] == "cancelled"
    assert len(looked_up(project)) == 5


def test_only_the_case_that_blocks_or_kills_the_process_is_blamed(project):
    cases = {"beside": case("sleep 1500"), "spins": case("spin"), "exits": case("exit"), "after": case("hello")}
    exited = run(project, cases, "--timeout", 7, "-j", 2)
    assert exited.verdicts == {"beside": PASS, "spins": FAIL, "exits": INCONCLUSIVE, "after": PASS}


def test_our_judge_grades_it_and_keys_are_masked(project, provider):
    project.write(".env.local", "SHOP_API_KEY=sk-shop-0123456789\n")
    provider.script({"score": 0.5, "reason": "too curt"})
    judged = case("hello") | {"judge": {"instructions": "Be kind."}}
    project.write(".env", f"SMITHERS_JUDGE_BASE_URL={provider.url}\n")
    flags = ("--judge-provider", "openai-compatible", "--judge-model", "test")
    exited = run(project, {"judged": judged, "leaks": case("key")}, *flags)
    assert exited.results["judged"]["assertions"][-1]["reason"] == "too curt"
    assert "Thanks, we are on it." in provider.requests[0].text
    assert "rejected [redacted SHOP_API_KEY]" in exited.out and b"sk-shop" not in project.stored_bytes()
    assert exited.report["spending"]["workflow"]["tokens"] == {"input": 60, "output": 10, "total": 70}


def test_upstreams_artifact_is_applied(project):
    patches = {"classify": {"prompt": "Say refund.", "rationale": "", "source": "heuristic"}}
    project.write("artifact.json", json.dumps({"schemaVersion": 1, "promptPatches": patches}))
    exited = run(project, {"a": case("hello")}, "--optimization", "artifact.json")
    assert exited.only["output"]["classify"][0]["category"] == "billing"


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        (".smithers/lib/rules.ts", "=>", "=> =>", ".smithers/lib/rules.ts:1: the workflow does not load"),
        (".smithers/lib/rules.ts", "export", "throw new Error('half written'); export", "rules.ts:1"),
        (WORKFLOW, "../lib/rules", "../lib/rule", "../lib/rule"),
        (WORKFLOW, "export default", "export const flow =", "its default export"),
    ],
)
def test_a_workflow_that_does_not_load_is_invalid_input(project, name, old, new, said):
    edit(project, name, old, new)
    exited = run(project, {"a": case("hello")})
    assert exited.code == 4 and said in exited.json["message"]


def test_a_dry_run_writes_nothing(project, install):
    exited = run(project, {"a": case("hello")}, "--dry-run")
    assert install.release in exited.json["suite"]["notes"][0]
    assert {path.name for path in project.root.iterdir()} == {".git", ".smithers", "evals", "node_modules"}


async def test_the_tui_watches_its_imports_and_regrades_without_running(project):
    project.write(".smithers/tsconfig.json", '{"compilerOptions": {"baseUrl": ".", "paths": {"~/*": ["./*"]}}}')
    edit(project, WORKFLOW, "../lib/rules", "~/lib/rules")
    project.cases({"id": "one", **case("my money back", outputContains={"classify": {"category": "billing"}})})
    async with tui(workflow="triage", watch=True) as ui:

        async def shows(number, passed, runs):
            await ui.finished(number)
            assert (ui.app.bench.view.run.tally.passed, len(looked_up(project))) == (passed, runs)

        await shows(1, passed=0, runs=1)
        assert '+ "other"' in ui.text and "› lookup" in ui.text
        edit(project, ".smithers/lib/rules.ts", "/refund/", "/money/")
        await shows(2, passed=1, runs=2)
        edit(project, ".smithers/lib/classify.mdx", "{props.ticket}", "nothing")
        await shows(3, passed=0, runs=3)
        edit(project, "evals/smoke.jsonl", "billing", "other")
        await shows(4, passed=1, runs=3)
