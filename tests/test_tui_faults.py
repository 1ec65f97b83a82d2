"""The TUI beside workflows that crash, runs too large to read at once, and its own bugs."""

import json

import pytest
from tui_support import make_app, tui

from smithers_tui.engine import sequences
from smithers_tui.tui.screens import compare, suites

CRASHING = """
import ctypes
@task(retries=0)
async def act(how):
    if how == "exit": os._exit(3)
    if how == "segfault": ctypes.string_at(0)
    if how == "killed": os.kill(os.getpid(), 9)
    if how == "block": await asyncio.to_thread(time.sleep, 600)
    return how
@workflow
async def flow(how):
    await act(how)
"""
ECHO = """
@task
async def echo(word): return word
@workflow
async def flow(word): await echo(word)
"""


def echoing(project, words):
    expected = {"outputContains": {"echo": {"text": "ok"}}}
    project.cases(*({"id": f"c{n}", "input": {"word": word}, "expected": expected} for n, word in enumerate(words)))


async def test_a_crashing_workflow_costs_only_its_own_case(project):
    project.workflow(CRASHING)
    project.cases(
        *({"id": how, "input": {"how": how}} for how in ("first", "exit", "segfault", "killed", "block", "last"))
    )
    async with tui(suite="smoke", timeout=1) as ui:
        await ui.finished(1)
        verdicts = [row.verdict for row in ui.page.view.rows]
        assert verdicts == ["pass", "inconclusive", "inconclusive", "inconclusive", "fail", "pass"]
        assert "exited with code 3" in ui.text
    assert len(json.loads(project.read(".smithers/evals/smoke.json"))["results"]) == 6


async def test_a_run_of_many_pages_is_browsed_filtered_and_compared(project, monkeypatch):
    monkeypatch.setattr(compare, "AT_ONCE", 0)
    size = 2 * sequences.PAGE + 7
    project.workflow(ECHO)
    echoing(project, ["ok"] * (size - 1) + ["100%"])
    project.eval("-j", 32)
    project.workflow(ECHO.replace("return word", "return 'ok'"))
    project.eval("-j", 32)
    async with tui() as ui:
        await ui.until("PASS 263/263")
        await ui.press("enter", "G")
        assert ui.page.row.case_id == f"c{size - 1}"
        await ui.press("g", "slash", "percent_sign", "enter")
        assert (ui.page.rows.count, ui.page.row.case_id) == (1, f"c{size - 1}")
        await ui.press("c")
        await ui.until("1 fixed")
        await ui.press("enter")
        assert ui.page.row.position == size - 1


async def test_a_suite_heals_when_its_workflow_is_mended(project):
    project.workflow("import nowhere" + ECHO)
    echoing(project, ["ok"])
    async with tui() as ui:
        await ui.until("INVALID")
        assert ui.page.location() == (project.root / "flow.py", 5)
        project.workflow(ECHO)
        ui.page.reload()
        await ui.until("never run")


async def test_the_first_suite_of_an_empty_project_takes_the_keys(project):
    async with tui() as ui:
        await ui.until("smithers init")
        project.workflow(ECHO)
        echoing(project, ["ok"])
        ui.page.reload()
        await ui.until(lambda: ui.page.rows.has_focus)


async def test_rerunning_one_case_of_a_stopped_run_keeps_the_unfinished_in_view(project):
    project.workflow(CRASHING)
    project.cases({"input": {"how": "fine"}}, {"input": {"how": "block"}})
    async with tui(suite="smoke") as ui:
        await ui.until("1 pass")
        await ui.press("x")
        await ui.finished(1)
        await ui.press("g", "r")
        await ui.finished(2)
        assert "1/2" in ui.text and "1 not finished: f runs them" in ui.text


async def test_a_corrupt_store_is_not_taken_for_an_empty_project(project):
    async with tui() as ui:
        await ui.until("smithers init")
        project.write(".smithers/store/smithers.db", "not a database" * 100)
        ui.page.reload()
        await ui.until("Cannot use the store")
        assert "smithers init" not in ui.text and "0 suites" not in ui.text


async def test_a_bug_is_handed_to_the_command_with_no_variable_printed(project, monkeypatch):
    def broken(self):
        key = "sk-" + "private"
        raise ZeroDivisionError(len(key))

    monkeypatch.setattr(suites.SuitesPage, "reload", broken)
    app = make_app()
    with pytest.raises(ZeroDivisionError):
        async with app.run_test() as pilot:
            await pilot.pause()
    app.backstage.supervisor.nursery.close()
    assert isinstance(app.bug, ZeroDivisionError)
    assert not app._exit_renderables


def test_a_spool_reads_back_like_a_list(monkeypatch):
    monkeypatch.setattr(sequences, "IN_MEMORY", 3)
    items = [(number, str(number)) for number in range(2 * sequences.PAGE + 1)]
    spool = sequences.spooled(items, tuple)
    assert (list(spool), spool[-1], list(spool[100:200:7])) == (items, items[-1], items[100:200:7])
