import json

import crashing
import pytest
from textual.widgets import TextArea
from tui_support import SIZES, tui

from smithers_tui.tui import outside
from smithers_tui.tui.keys import PAGES

FLOW = """
ask = Task("ask", agent=Agent(), prompt=Path("ask.md"), retries=1, backoff=0)
@task
def tidy(text):
    Path("pid").write_text(str(os.getpid()))
    return text.strip()
@workflow
async def flow(text):
    await ask(text=await tidy(text))
"""
HOSTILE = "[/x] [a=b c] [b \x1b[2J [@click=app.quit]"


def case(name, text, wanted, **more):
    return {"id": name, "input": {"text": text}, "expected": {"outputContains": {"ask": {"text": wanted}}}, **more}


@pytest.fixture
def suite(project, provider):
    project.workflow(FLOW)
    project.write("ask.md", "{{ text }}")
    project.cases(
        case("good", "a", "a"), case("bad", "b", "b!", tags=["slow"]), case("worse", "b", "c"), case("odd", "d", "e")
    )
    return project


def listed(ui):
    cases = ui.page.cases
    return [
        row.case_id if (row := cases.row(index)) else cases.group(index).cause for index in range(ui.page.rows.count)
    ]


@pytest.mark.parametrize("size", SIZES)
async def test_run_a_suite_and_see_why_a_case_is_red(suite, size):
    async with tui(size) as ui:
        await ui.until("openai/test")
        assert "never run" in ui.text
        await ui.press("r")
        await ui.finished(1)
        assert ui.page.row.case_id == "bad"
        assert all(text in ui.text for text in ("1 pass", "3 fail", "exit 1", "ask[0].text", '- "b!"', '+ "b"'))
        await ui.press("n", "n")
        assert ui.page.row.case_id == "odd"
        await ui.press("right_square_bracket", "z")
        assert all(text in ui.page.detail.text for text in ("tidy", "Prompt", "Reply", "10 in, 5 out"))
        await ui.press("escape", "escape")
        await ui.until("FAIL 1/4")


async def test_a_live_run_shows_its_task_leaves_the_cursor_alone_and_stops(suite, provider):
    provider.answer = lambda request: provider.hang() if request.prompt == "d" else request.prompt
    async with tui(suite="smoke") as ui:
        await ui.until(lambda: len(provider.requests) == 4)
        await ui.until(
            lambda: "ask" in next(line for line in ui.text.splitlines() if "RUN    odd" in line or "? help" in line)
        )
        await ui.press("g", "r")
        assert "under way" in ui.said
        await ui.press("x")
        await ui.until("STOPPED")
        assert (ui.page.row.case_id, ui.app.bench.view.tally.done) == ("good", 3)
        provider.answer = lambda request: "e"
        await ui.press("C")
        await ui.until(lambda: ui.app.bench.view.tally == (4, 2, 2, 0))
        assert (len(provider.requests), ui.app.bench.view.run.number) == (5, 1)


async def test_quitting_during_a_call_asks_and_leaves_no_child(suite, provider):
    provider.answer = provider.hang
    async with tui(suite="smoke") as ui:
        await ui.until(lambda: provider.requests)
        await ui.press("q")
        assert "Quitting stops it" in ui.text
        await ui.pilot.press("enter")
    suite.wait_for(lambda: crashing.is_gone(suite.read("pid")))
    provider.answer = lambda request: request.prompt
    assert suite.eval("--resume").report["summary"]["total"] == 4


async def test_filter_attention_and_groups(suite):
    async with tui(suite="smoke") as ui:
        await ui.finished(1)
        await ui.press("exclamation_mark")
        assert listed(ui) == ["bad", "worse", "odd"]
        await ui.press("slash", *"tag:slow", "enter")
        assert listed(ui) == ["bad"]
        await ui.press("escape", "escape", "slash", *"is:fail -odd", "enter")
        assert listed(ui) == ["bad", "worse"]
        await ui.press("escape", "m")
        assert listed(ui) == ['ask.text is "b"', "bad", "worse", 'ask.text is "d"', "odd"]
        assert 'expected "b!"' in ui.page.detail.text


async def test_reruns_make_real_calls_and_keep_the_other_results_in_view(suite, provider):
    async with tui(suite="smoke") as ui:
        await ui.finished(1)
        provider.answer = lambda request: "b!"
        for number, key, calls, passed in ((2, "r", 1, 2), (3, "f", 2, 2), (4, "R", 4, 1)):
            provider.requests.clear()
            await ui.press(key)
            await ui.finished(number)
            assert (len(provider.requests), ui.app.bench.view.tally.passed, ui.page.row.case_id) == (
                calls,
                passed,
                "bad",
            )


async def test_accept_shows_the_edit_regrades_without_a_call_and_undoes(suite, provider):
    before = suite.read("evals/smoke.jsonl")
    async with tui(suite="smoke") as ui:
        await ui.finished(1)
        await ui.press("a")
        assert "expected.outputContains.ask.text" in ui.text
        await ui.press("escape")
        assert suite.read("evals/smoke.jsonl") == before
        await ui.press("a", "enter")
        await ui.finished(2)
        assert (ui.page.row.verdict, len(provider.requests)) == ("pass", 4)
        await ui.press("u")
        await ui.finished(3)
        assert (ui.page.row.verdict, suite.read("evals/smoke.jsonl")) == ("fail", before)
        await ui.press("a")
        suite.write("evals/smoke.jsonl", before + "\n")
        await ui.press("enter")
        await ui.until(lambda: "has changed meanwhile" in ui.said)
        assert suite.read("evals/smoke.jsonl") == before + "\n"


async def test_watch_starts_without_a_call_and_survives_a_broken_save(suite, provider):
    suite.eval()
    async with tui() as ui:
        await ui.press("w")
        await ui.until("watching")
        await ui.until(
            lambda: ui.app.backstage.supervisor.request and not ui.app.backstage.supervisor.request.inspect_only
        )
        assert len(provider.requests) == 4
        suite.write("ask.md", "{{ text ")
        await ui.until("ERROR ask.md:1")
        assert ui.app.bench.view.tally.done == 4
        suite.write("ask.md", "{{ text }}!")
        await ui.until("ask.md changed: broke 1: good  fixed 1: bad")
        await ui.press("c")
        await ui.until("REGRESSED   good")
        await ui.press("left_square_bracket")
        assert "+ {{ text }}!" in ui.page.detail.text


async def test_try_a_prompt_then_verify_and_apply_it(suite, provider):
    suite.cases(case("bad", "b", "b!"), case("worse", "c", "c!"))
    async with tui(suite="smoke") as ui:
        await ui.finished(1)
        await ui.press("t", "end", "!", "ctrl+t")
        await ui.until("Tried 1/1  1 fixed")
        await ui.press("ctrl+f")
        await ui.until("Tried 2/2  2 fixed")
        assert (suite.read("ask.md"), ui.app.bench.view.tally.failed) == ("{{ text }}", 2)
        await ui.press("escape", "t")
        assert ui.app.screen.query_one(TextArea).text == "{{ text }}!"
        await ui.press("ctrl+o")
        await ui.until("Verify on smoke")
        await ui.press("enter")
        await ui.until("KEPT, UNCONFIRMED")
        await ui.press("a")
        await ui.until("Apply to the source?")
        await ui.press("enter")
        await ui.until(lambda: suite.read("ask.md") == "{{ text }}!")


async def test_compare_against_a_chosen_baseline(suite, provider):
    suite.eval("--run-label", "main")
    provider.answer = lambda request: "b!"
    suite.eval(), suite.eval()
    async with tui() as ui:
        await ui.press("c")
        await ui.until("#2 → #3")
        await ui.press("b", "j", "enter")
        await ui.until("#1 → #3")
        await ui.press("g")
        assert all(
            text in ui.text for text in ("REGRESSED   good", "FIXED       bad", "First diverged at ask", "noise")
        )
        await ui.press("Y")
        assert ui.app.clipboard == "smithers compare 1 3 --suite smoke"
        await ui.press("enter")
        assert ui.page.row.case_id == "good"
        assert "Baseline  #1 PASS" in ui.text


async def test_compare_passes_over_a_run_of_a_few_cases(suite):
    suite.eval(), suite.eval("--case", "bad"), suite.eval()
    async with tui() as ui:
        await ui.press("c")
        await ui.until("#1 → #3")
        assert "NO VERDICT" not in ui.text


async def test_past_runs_open_from_the_history(suite, provider):
    suite.eval()
    provider.answer = lambda request: "wrong"
    suite.eval()
    async with tui() as ui:
        await ui.press("tab", "j", "enter")
        assert "smoke #1" in ui.text
        assert ui.app.bench.view.tally.passed == 1


async def test_an_invalid_suite_stays_listed_and_e_opens_its_line(suite, monkeypatch):
    suite.write("evals/broken.jsonl", '{"id": "a"}\n{"expect": 1}\n')
    opened = []
    monkeypatch.setattr(outside, "edit", lambda app, path, line: opened.append((path.name, line)))
    async with tui() as ui:
        await ui.until("INVALID line 2")
        assert "broken.jsonl:2" in ui.text
        await ui.press("e", "j", "r")
        await ui.finished(1)
        await ui.press("e", "right", "e")
    assert opened == [("broken.jsonl", 2), ("smoke.jsonl", 2), ("ask.md", 1)]


async def test_the_user_picks_the_workflow_when_nothing_else_does(suite):
    suite.workflow(FLOW, "another.py")
    async with tui() as ui:
        await ui.press("r")
        await ui.until("Which workflow does smoke test?")
        await ui.press("j", "enter")
        await ui.finished(1)
        assert ui.app.bench.view.run.workflow_path == "flow.py"


async def test_costly_work_asks_first_and_the_plan_takes_options(suite, provider):
    suite.write("smithers.toml", '[prices]\n"openai/test" = { input = 100000, output = 0 }')
    suite.eval()
    async with tui() as ui:
        await ui.press("r")
        await ui.until("about $4.00")
        await ui.press("escape", "p", "down", "down", "down", "down", "1", "enter")
        await ui.finished(2)
        assert len(provider.requests) == 5


async def test_a_workflow_that_does_not_load_says_so(suite):
    suite.workflow("import nowhere")
    async with tui(suite="smoke", workflow="flow.py") as ui:
        await ui.until("ModuleNotFoundError")
        suite.workflow(FLOW)
        await ui.press("r")
        await ui.finished(1)


async def test_outside_text_is_shown_literally_everywhere(suite, provider):
    suite.cases(case(HOSTILE, HOSTILE, HOSTILE + "!", judge={"instructions": HOSTILE}, tags=[HOSTILE]))
    provider.answer = lambda request: {"score": 0, "reason": HOSTILE} if "Rubric" in request.text else request.prompt
    async with tui(suite="smoke") as ui:
        await ui.finished(1)
        for keys in ((), ("right",), ("right",), ("right",), ("m", "g"), ("j", "a"), ("escape", "t")):
            await ui.press(*keys)
            assert "[/x] [a=b c] [b" in ui.text
            assert "\x1b" not in ui.text
        ui.app.say(HOSTILE)
        await ui.until("␛[2J [@click=app.quit]")


async def test_help_palette_copy_mouse_and_themes(suite, tmp_path):
    async with tui(suite="smoke") as ui:
        await ui.finished(1)
        await ui.press("question_mark")
        assert "Accept the actual value as expected" in ui.text
        await ui.press("escape", "y")
        assert '- "b!"' in ui.app.clipboard
        await ui.pilot.click("#list", offset=(10, 5))
        assert ui.page.row.case_id == "odd"
        await ui.pilot.click(offset=(ui.text.splitlines()[3].index("Output"), 3))
        assert ui.page.TABS[ui.page.tab] == "Output"
        await ui.press("ctrl+p", *"group the red")
        await ui.until("Group the red cases")
        await ui.press("enter")
        await ui.until("Causes")
        await ui.pilot.click("#tabs", offset=(3, 0))
        await ui.until("History")
        ui.app.theme = "smithers-light"
        await ui.until((tmp_path / "config/smithers-tui/theme").exists)
        for name in ui.app.available_themes:
            ui.app.theme = name
            await ui.pilot.pause()


async def test_every_key_on_every_empty_screen_is_harmless(project):
    async with tui(SIZES[1]) as ui:
        for number in "1236":
            await ui.press(number)
            keys = {key.keys.split(",")[0] for key in ui.page.KEYS} | set("jGnezyYo") | {"enter", "right"}
            for key in sorted(keys):
                await ui.pilot.press(key)
                if ui.app.current_mode != PAGES[int(number) - 1]:
                    await ui.press(number)
        assert ui.app.is_running
    assert not (project.root / ".smithers").exists()


async def test_approve_a_real_run_and_turn_it_into_a_case(project):
    project.workflow("""
        @task(side_effect=True)
        def refund():
            return {"done": True}
        @workflow
        async def flow():
            await approval("large", title="Refund $900?")
            return [(await approval("second", title="Sure?", on_deny="continue")).note, await refund()]
    """)
    project.cli("up", "flow.py", "--run-id", "real")
    async with tui() as ui:
        await ui.until("Runs(1)")
        await ui.press("6")
        await ui.until("Refund $900?")
        await ui.press("a")
        assert "Approve large of real?" in ui.text
        await ui.press("enter")
        await ui.until("Sure?")
        await ui.press("d", *"why", "enter")
        await ui.until("FINISHED")
        await ui.press("plus", "ctrl+s")
        await ui.until(lambda: "Added to evals/captured.jsonl" in ui.said)
    case = json.loads(project.read("evals/captured.jsonl"))
    assert case["approvals"] == {"large": True, "second": {"approved": False, "note": "why"}}
    assert project.cli("eval").code == 0


def test_editor_commands(monkeypatch, tmp_path):
    monkeypatch.setenv("EDITOR", "code --wait")
    assert outside.editor_command(tmp_path, 3) == ["code", "--wait", "--goto", f"{tmp_path}:3"]
    monkeypatch.setenv("VISUAL", "nvim")
    assert outside.editor_command(tmp_path, 3) == ["nvim", "+3", str(tmp_path)]
