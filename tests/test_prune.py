import sqlite3
from contextlib import closing

import pytest

from smithers_tui.engine.store import optimizations, results, suite_runs
from smithers_tui.engine.store.database import Store, store_path

FLOW = """
from smithers_tui.scorers import scorer

@scorer
def half(given):
    return 0.5

@task(scorers={"half": half})
def pad(size: int) -> dict:
    return {"text": "x" * size}

@workflow
async def flow(size: int = 1, then: str = ""):
    await pad(size)
    if then == "wait":
        await approval("go", title="Go?")
    elif then == "fault":
        raise HarnessFault("down")
    elif then == "continue":
        continue_as_new(then="wait")
"""


@pytest.fixture(autouse=True)
def suite(project):
    project.workflow(FLOW)
    project.cases({"id": "a", "input": {"size": 200_000}}, {"id": "b"})


def query(project, sql):
    with closing(sqlite3.connect(store_path(project.root))) as store:
        return [value for value, *_ in store.execute(sql)]


def numbers(project):
    assert query(project, "pragma foreign_key_check") == []
    return query(project, "select number from suite_runs order by 1")


def prune(project, *flags):
    return project.cli("prune", "--keep", "1", "--format", "json", *flags).json["pruned"]


def test_old_runs_go_with_all_that_is_theirs_and_the_space_comes_back(project):
    for size in range(4):
        project.cases({"id": "a", "input": {"size": 200_000 + size}}, {"id": "b"})
        project.eval()
    project.cli("baseline", "2")
    size = store_path(project.root).stat().st_size
    assert "Would remove\n  smoke: 2 runs (#1, #3)" in project.cli("prune", "--keep", "1", "--dry-run").out
    assert numbers(project) == [1, 2, 3, 4]
    pruned = prune(project)
    assert (pruned["suiteRuns"], pruned["caseRuns"], pruned["scores"]) == ({"smoke": [1, 3]}, 4, 4)
    assert numbers(project) == [2, 4]
    counts = [query(project, f"select count(*) from {table}")[0] for table in ("runs", "cases", "_smithers_scorers")]
    assert counts == [4, 3, 4]
    assert store_path(project.root).stat().st_size < size - 800_000
    assert project.cli("compare", "baseline", "4").code == 0
    assert "Nothing to remove." in project.cli("prune", "--keep", "1").out


def test_a_run_that_a_kept_one_draws_on_stays_as_does_one_that_can_resume(project):
    for _ in range(5):
        project.eval()
    with Store(project.root) as store, store.writing():
        results.put_rows(store, 5, results.rows(store, 3)[:1])
        results.put_rows(store, 3, results.rows(store, 1)[1:])
        store.execute("update suite_runs set state = ? where id = 2", (suite_runs.State.STOPPED,))
    assert prune(project)["suiteRuns"] == {"smoke": [4]}
    assert numbers(project) == [1, 2, 3, 5]


def test_an_optimization_keeps_what_it_needs(project):
    for _ in range(4):
        project.eval()
    with Store(project.root) as store:
        with store.writing():
            store.execute("update suite_runs set number = -id, kind = 'trial' where id < 4")
            for name, run in (("older", 1), ("latest", 2)):
                optimizations.put_record(store, optimizations.Record(name, "smoke", "", True, {}, {}))
                optimizations.add_trial(store, name, optimizations.Trial(0, True, run))
        for lock in ("latest", "suite-run-4"):
            with store.owning(lock):
                assert prune(project)["busySuites"] == ["smoke"]
    assert numbers(project) == [-3, -2, -1, 4]
    assert "smoke: 1 trial\n" in project.cli("prune", "--keep", "1").out
    assert numbers(project) == [-3, -2, 4]


def test_real_runs_stay_while_they_wait_can_resume_or_are_continued_by_one_that_does(project):
    for then in ("", "wait", "fault", "continue"):
        project.cli("up", "flow.py", "--run-id", then or "done", "--input", f'{{"then": "{then}"}}')
    assert prune(project)["realRuns"] == {}
    assert prune(project, "--keep-real", "0")["realRuns"] == {"flow.py": 1}
    assert query(project, "select status from runs order by key") == [
        "waiting-approval",
        "failed",
        "continued",
        "waiting-approval",
    ]
    assert project.cli("approve", "wait").code == 0
    assert prune(project, "--keep-real", "0")["realRuns"] == {"flow.py": 1}
    assert query(project, "pragma foreign_key_check") == []


def test_a_project_with_no_store_gets_none(project):
    assert project.cli("prune").code == 0
    assert project.cli("prune", "--keep", "0").code == 4
    assert not (project.root / ".smithers").exists()
