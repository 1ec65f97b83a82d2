"""The plugin, in a real pytest process on a user's project."""

import json
import os
import subprocess
import sys
from importlib.metadata import entry_points
from xml.etree import ElementTree

import pytest

FLOW = """
    @task
    async def classify(ticket: str):
        with open("ran.txt", "a") as file:
            print(ticket, file=file)
        if ticket == "down":
            raise HarnessFault("the shop is closed")
        return {"category": "billing"}

    @workflow
    async def flow(ticket: str):
        await classify(ticket)
"""
WANTS_BUG = {"outputContains": {"classify": {"category": "bug"}}}


@pytest.fixture(autouse=True)
def suite(project):
    project.workflow(FLOW)
    project.cases(
        {"id": "good", "input": {"ticket": "good"}, "tags": ["refunds"]},
        {"id": "wrong", "input": {"ticket": "wrong"}, "expected": WANTS_BUG},
        {"id": "down", "input": {"ticket": "down"}},
    )
    project.write("data/orders.jsonl", "not cases")
    project.write("evals/cases.schema.json", '{"properties": {"cases": {}}}')


def run_pytest(project, *arguments):
    """The output, and each test's outcome with its text."""
    command = [sys.executable, "-m", "pytest", "-p", "smithers_tui.pytest_plugin", "--junitxml=r.xml", *arguments]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    tests = ElementTree.parse(project.root / "r.xml").iter("testcase")
    return done, {test.get("name"): test[0].tag if len(test) else "passed" for test in tests}


def ran(project):
    return sorted(project.read("ran.txt").split())


def test_it_is_installed_with_the_package():
    assert "smithers_tui.pytest_plugin" in [point.value for point in entry_points(group="pytest11")]


def test_each_case_is_a_test_and_inconclusive_is_an_error(project):
    done, outcomes = run_pytest(project, "--smithers")
    assert outcomes == {"good": "passed", "wrong": "failure", "down": "error"}
    assert 'classify[0].category\n        - "bug"\n        + "billing"' in done.stdout
    assert "wrong (smoke.jsonl:2)" in done.stdout and "the shop is closed" in done.stdout
    assert "Traceback" not in done.stdout
    assert ran(project) == ["down", "good", "wrong"]
    assert json.loads(project.read(".smithers/evals/smoke.json"))["summary"]["total"] == 3


@pytest.mark.parametrize("selection", [("-k", "refunds"), ("evals/smoke.jsonl::good",)])
def test_only_selected_cases_run(project, selection):
    done, outcomes = run_pytest(project, "--smithers", *selection)
    assert (done.returncode, outcomes, ran(project)) == (0, {"good": "passed"}, ["good"])
    assert not (project.root / ".smithers/evals/smoke.json").exists()


def test_a_worker_of_xdist_runs_only_the_cases_that_it_is_given(project):
    project.write(
        "conftest.py",
        """
        def pytest_runtestloop(session):
            session.config.workerinput = {}
            session.config.hook.pytest_runtest_protocol(item=session.items[1], nextitem=None)
            return True
        """,
    )
    assert run_pytest(project, "--smithers")[1] == {"wrong": "failure"}
    assert ran(project) == ["wrong"]


def test_a_broken_workflow_or_case_file_is_an_error_with_its_place(project):
    project.workflow("raise ValueError('half written')\n" + "@workflow\nasync def flow(): ...")
    project.write("evals/other.jsonl", '{"id": "a", "expect": {}}\n')
    done, outcomes = run_pytest(project, "--smithers", "--continue-on-collection-errors")
    assert list(outcomes.values()) == ["error"] * 4
    assert "flow.py:5: the workflow does not load" in done.stdout and "evals/other.jsonl:1" in done.stdout
    assert "Traceback" not in done.stdout


def test_without_the_flag_it_collects_and_imports_nothing(project):
    project.write(
        "test_theirs.py",
        """
        import sys

        def test_theirs():
            loaded = {name for name in sys.modules if name.startswith(("smithers_tui", "pydantic"))}
            assert loaded == {"smithers_tui", "smithers_tui.pytest_plugin"}
        """,
    )
    assert run_pytest(project)[1] == {"test_theirs": "passed"}
