"""A store that is deleted while in use is put back, with everything in it."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from tui_support import tui

from smithers_tui import SmithersError
from smithers_tui.engine.scoring.live import is_scoring
from smithers_tui.engine.store.database import Store, store_path

FLOW = """
import shutil
from smithers_tui.scorers import latency_scorer

@task(scorers={"speed": latency_scorer(target_ms=1, max_ms=9)})
def step(n: int):
    return n

@task
def clean(until: str):
    shutil.rmtree(".smithers")
    Path("cleaned").touch()
    while not Path(until).exists():
        time.sleep(0.01)

@workflow
async def flow(until: str = "", wait: bool = False):
    await step(1)
    if until:
        await clean(until)
    if wait:
        await approval("go", title="Go?")
    await step(2)
"""


@pytest.fixture(autouse=True)
def flow(project):
    project.workflow(FLOW)


def query(project, sql):
    with closing(sqlite3.connect(store_path(project.root))) as store:
        assert store.execute("pragma integrity_check").fetchall() == [("ok",)]
        return store.execute(sql).fetchall()


def test_a_real_run_puts_it_back_while_its_task_still_runs(project):
    project.cli("up", "flow.py", "--run-id", "waits", "--input", '{"wait": true}')
    process = project.spawn("up", "flow.py", "--run-id", "cleans", "--input", '{"until": "go"}')
    project.wait_for(lambda: (project.root / "cleaned").exists() and store_path(project.root).exists())
    with Store(project.root, create=False) as store:
        project.wait_for(lambda: store.is_owned("run-2"))
    assert "Another process is running" in project.cli("up", "--resume", "--run-id", "cleans").err
    project.write("go", "")
    assert "has been put back" in process.communicate()[1] and process.returncode == 0
    assert project.cli("approve", "waits").code == 0
    assert query(project, "select run_id, status from runs") == [("waits", "finished"), ("cleans", "finished")]
    assert query(project, "select count(*) from _smithers_scorers") == [(4,)]
    assert query(project, "pragma journal_mode") == [("wal",)]
    assert project.read(".smithers/store/.gitignore") == "*\n"


def test_an_eval_keeps_its_history_through_two_deletions(project):
    project.cases({"id": "plain"})
    project.eval()
    project.cases(*({"input": {"until": until}} for until in ("", "cleaned", "", "cleaned")))
    assert project.eval("-j", 1).report["summary"]["passed"] == 4
    assert query(project, "select number, state from suite_runs") == [(1, "finished"), (2, "finished")]
    assert query(project, "select count(*) from attempts") == [(12,)]


def test_every_writer_moves_to_the_one_copy(project):
    def pin(store, suite):
        with store.writing():
            store.execute("insert into baselines values (?, 1)", (suite,))

    with Store(project.root) as first, Store(project.root, create=False) as second:
        pin(second, "before")
        shutil.rmtree(project.root / ".smithers")
        pin(first, "first")
        pin(second, "second")
    assert query(project, "select suite from baselines") == [("before",), ("first",), ("second",)]


def test_a_new_store_in_its_place_is_left_alone_and_the_old_one_is_kept(project):
    project.cli("up", "flow.py", "--run-id", "old")
    with Store(project.root) as store:
        shutil.rmtree(project.root / ".smithers")
        project.cli("up", "flow.py", "--run-id", "new")
        with pytest.raises(SmithersError, match="replaced while in use"), store.writing():
            pass
    assert query(project, "select run_id from runs") == [("new",)]
    (kept,) = store_path(project.root).parent.glob("replaced-*.db")
    kept.replace(store_path(project.root))
    assert query(project, "select run_id from runs") == [("old",)]


async def test_an_idle_tui_lets_it_go_and_follows_the_next(project):
    project.cases({"id": "old"})
    async with tui(workflow="flow.py", cases="evals/smoke.jsonl") as ui:
        await ui.finished(1)
        await ui.until(lambda: not is_scoring(ui.app.backstage.supervisor))
        shutil.rmtree(project.root / ".smithers")
        project.cases({"id": "new"}, {"id": "newer"})
        await ui.press("R")
        await ui.until("newer")
        await ui.finished(1)
        assert ui.app.store.execute("select case_id from results").fetchall() == [("new",), ("newer",)]
