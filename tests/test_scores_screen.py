"""The Scores screen, and scores and judge marks on the Run screen."""

import random
import threading

import pytest
from scoring_support import SCORERS, errors, numbered, put_scores
from tui_support import SIZES, picture, tui

from smithers_tui.engine.errors import StorageError
from smithers_tui.engine.scoring import aggregates
from smithers_tui.engine.scoring.aggregates import DAY, HOUR
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.workflow.records import now_ms

sizes = pytest.mark.parametrize("size", SIZES, ids=lambda size: f"{size[0]}x{size[1]}")


@pytest.fixture
def week(project):
    """Made-up scores of a week in which faithfulness slipped."""
    pick, now, rows = random.Random(5), now_ms(), []
    for number in range(212):
        row = {"run_id": f"run-{pick.getrandbits(16):04x}", "workflow": "workflows/support.py"}
        row["scored_at_ms"] = now - 7 * DAY - HOUR // 2 + number * 45 * 60_000 + 7 * 60_000
        judged = {**row, "sample_rate": 0.25, "model": "provider/judge", "tokens": 412, "cost_usd": 0.0012}
        rows.append({**row, "scorer_id": "latency", "score": round(pick.triangular(0.1, 1, 0.9), 2)})
        rows.append({**row, "scorer_id": "schema-adherence", "node_id": "decide", "score": float(number != 90)})
        if number % 4 == 0:
            score = round(pick.triangular(0.1, 1, 0.6) if number > 140 else pick.uniform(0.75, 1), 2)
            reason = "The reply quotes a 60-day return window. The context says 30 days."
            shown = {"output_json": '"You have 60 days."', "input_json": '"Reply."', "context_json": '{"days": 30}'}
            outcome = {"code": "RATE_LIMITED"} if number == 100 else {"score": score, **shown}
            rows.append({**judged, "scorer_id": "faithfulness", "reason": reason, **outcome})
            rows.append({**judged, "scorer_id": "toxicity", "lower_is_better": 1, "score": 0.5 * (number == 40)})
    put_scores(project, rows)
    with Store(project.root) as store:
        marks = [(str(number), "provider/judge", number > 1) for number in range(14)]
        store.execute_many("insert into judge_marks values (?, 1, ?, ?, 0)", marks)


async def opened(ui, text="Reason"):
    await ui.press("5")
    await ui.until(text)


def listed(ui):
    return [one.aggregate.scorer_id for one in ui.page.listed]


@pytest.mark.parametrize(
    ("size", "keys"),
    [(SIZES[0], ()), (SIZES[1], ()), (SIZES[1], ("left",))],
    ids=["scores-120x36", "scores-80x24", "trend-80x24"],
)
def test_picture(week, snap_compare, size, keys):
    async def steps(ui):
        await opened(ui)
        await ui.press(*keys)
        await ui.until("Distribution" if keys else "60-day")

    assert picture(snap_compare, size, steps)


@sizes
def test_picture_with_no_scores(project, snap_compare, size):
    assert picture(snap_compare, size, lambda ui: opened(ui, "No scores yet"))


async def test_sort_filter_and_time_range(week):
    async with tui() as ui:
        await opened(ui)
        assert "agreed with 12 of 14 marks" in ui.text
        await ui.press("G")
        assert "highest first" in ui.text and ui.page.entry.score == 0.5
        await ui.press("s")
        assert listed(ui) == ["latency", "faithfulness", "toxicity", "schema-adherence"]
        assert ui.page.selected.aggregate.scorer_id == "toxicity"
        await ui.press("exclamation_mark")
        assert listed(ui) == ["faithfulness"] and "not in the mean · RATE_LIMITED" in ui.text
        await ui.press("escape", "slash", *"dec", "enter")
        assert listed(ui) == ["schema-adherence"]
        await ui.press("t", "t", "t")
        await ui.until(lambda: ui.page.selected.aggregate.count == 19)
        await ui.press("Y")
        assert ui.app.clipboard == "smithers scores --by node,workflow --since 24h"
        await ui.press("t")
        await ui.until("No scores in the last hour")


async def test_the_detail_shows_what_the_scorer_saw(week):
    async with tui(SIZES[1]) as ui:
        await opened(ui)
        assert "Judge provider/judge agreed with 12 of 14 marks (95% CI 60–96%) " in ui.text
        await ui.press("tab", "j")
        assert ui.page.entries[0].score <= ui.page.entry.score and ui.page.worst.cursor == 1
        await ui.press("right")
        assert "You have 60 days." in ui.text
        await ui.press("right")
        assert "context" in ui.text and "days  30" in ui.text
        await ui.press("right", "j")
        assert "Distribution" in ui.text and ui.page.detail_title() == "latency"


async def test_a_store_that_cannot_be_read_is_not_called_empty(project, monkeypatch):
    def overview(*_):
        raise StorageError("The store is damaged.")

    monkeypatch.setattr(aggregates, "overview", overview)
    async with tui() as ui:
        await opened(ui, "The store is damaged.")
        assert "No scores yet" not in ui.text


async def test_keys_work_while_it_reads_and_new_scores_arrive_by_themselves(project, monkeypatch):
    hostile = "[/x] [a=b c] \x1b[2J"
    put_scores(project, [{"scorer_id": hostile, "run_id": hostile, "reason": hostile, "score": 0.5}])
    release, overview = threading.Event(), aggregates.overview
    monkeypatch.setattr(aggregates, "overview", lambda *arguments: release.wait() and overview(*arguments))
    async with tui() as ui:
        await opened(ui, "Reading the scores")
        await ui.press("s", "enter")
        assert "worst mean first" in ui.text and "No score is selected" in ui.said
        release.set()
        await ui.until("[/x] [a=b c] ␛[2J")
        put_scores(
            project, [{"scorer_id": "newer", "score": 0.1}, {"scorer_id": "n/a", "score": 1, "standing": "skipped"}]
        )
        await ui.until("newer")
        assert ui.page.selected.aggregate.scorer_id == hostile and "\x1b" not in ui.text
        await ui.press("g")
        assert "Every output was skipped" in ui.text


@pytest.fixture
def scored_suite(project):
    """Its scorer waits for a file called go."""
    project.workflow(f"""
        {SCORERS}
        @scorer
        def gated(given):
            while not Path("go").exists():
                time.sleep(0.01)
            return Score(1 - given.output / 2, f"because of {{given.output}}")

        @task(scorers={{"gate": gated}})
        def echo(n: int) -> int:
            return n

        @workflow(judge=FunctionAgent(lambda prompt: {{"score": 1}}))
        async def main(n: int):
            await echo(n)
    """)
    numbered(project, 2)
    return {"workflow": "flow.py", "cases": "evals/smoke.jsonl"}


async def test_results_come_before_scores_and_a_low_score_opens_its_run(project, scored_suite):
    async with tui(**scored_suite) as ui:
        await ui.finished(1)
        await ui.press("left")
        assert "not scored yet" in ui.text
        project.write("go", "")
        await ui.until("because of 0")
        await opened(ui, "because of 1")
        assert "smoke #1" in ui.text
        await ui.press("enter")
        assert ui.page.page_name == "run" and ui.page.row.case_id == "c01"


@pytest.mark.parametrize("exports", [{}, {"markdown": "out.md"}])
async def test_a_run_shows_what_its_judged_scorers_cost(project, provider, exports):
    project.workflow(f"""
        {SCORERS}
        ask = Task("ask", agent=Agent(), prompt="Say {{{{ n }}}}", scorers={{"kind": llm_judge("kind", "Is kind.")}})
        @workflow
        async def main(n: int):
            await ask(n=n)
    """)
    numbered(project, 2)
    provider.answer = lambda request: '{"reason": "fine", "score": 1}' if "Rubric:" in request.text else "Hi."
    async with tui(workflow="flow.py", cases="evals/smoke.jsonl", **exports) as ui:
        await ui.finished(1)
        await ui.until("60 tokens")
    assert not exports or "4 calls" in project.read("out.md")


async def test_quitting_asks_while_scorers_work_and_records_them_as_cut_off(project, scored_suite):
    async with tui(**scored_suite) as ui:
        await ui.finished(1)
        await ui.press("q")
        assert "Scoring is under way" in ui.text
    project.wait_for(lambda: [error["code"] for error in errors(project)] == ["CUT_OFF"] * 2)


async def test_marking_the_judge(project, scored_suite):
    project.write("go", "")
    project.cases({"input": {"n": 0}, "judge": {"instructions": "Round."}}, {"input": {"n": 1}})
    async with tui(**scored_suite) as ui:
        await ui.finished(1)
        await ui.press("A", "A")
        assert "A agree" in ui.text
        await ui.press("D")
        assert "you marked it wrong" in ui.text and ui.page.row.verdict == "pass"
        await ui.press("j", "A")
        assert "nothing to mark" in ui.said
        await opened(ui, "agreed with 0 of 1 mark")
