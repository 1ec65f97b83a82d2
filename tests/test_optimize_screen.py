"""The Optimize screen, by key presses. `pytest --snapshot-update` redraws the pictures; look at them first."""

import json
import threading

import pytest
from optimize_support import PROMPT, World, artifact_file, coach, foreign_artifact
from tui_support import NOW_MS, SIZES, picture, settle_clocks, tui

from smithers_tui.engine.optimize import planning
from smithers_tui.engine.scaffold import copy_example
from smithers_tui.tui import outside

sizes = pytest.mark.parametrize("size", SIZES, ids=lambda size: f"{size[0]}x{size[1]}")


@pytest.fixture
def world(project, provider):
    world = World(project, provider)
    pupil = world.pupil
    world.pupil = lambda request: world.coach(request) if "Write a better" in request.prompt else pupil(request)
    return world


def hold_at(world, reflection):
    """That reflection is not answered until the event is set."""
    held, go, asked = threading.Event(), threading.Event(), []

    def answer(request):
        asked.append(request)
        if len(asked) == reflection:
            held.set()
            go.wait(60)
        return coach(request)

    world.coach = answer
    return held, go


async def opened(ui, *keys):
    await ui.press("4")
    await ui.until(lambda: ui.page.filed)
    await ui.press(*keys)


async def accept(ui, key, title):
    await ui.press(key)
    await ui.until(title)
    await ui.press("enter")


async def test_the_example_is_optimized_reviewed_applied_and_undone(project):
    copy_example(project.root)
    before = project.read("evals/prompts/decide.md")
    async with tui() as ui:
        await accept(ui, "O", "heuristic: the failing cases")
        await ui.until("KEPT, UNCONFIRMED")
        assert "FIXED" in ui.text and "held out" in ui.text and "+ Also:" in ui.text
        await ui.press("a")
        await ui.until("Apply to the source?")
        assert project.read("evals/prompts/decide.md") == before
        await ui.press("enter")
        await ui.until("APPLIED")
        assert "above $500" in project.read("evals/prompts/decide.md")
        await ui.until(lambda: not ui.page.work.doing)
        await ui.press("u")
        await ui.until(lambda: "Put back" in ui.said and "APPLIED" not in ui.text)
        assert project.read("evals/prompts/decide.md") == before


async def test_nothing_is_spent_until_the_plan_is_accepted_and_a_change_is_shown_first(world):
    async with tui() as ui:
        await ui.press("O")
        await ui.until("at most 68")
        await ui.press("down", "down", "2", "0", "enter")
        await ui.until("at most 20")
        await ui.press("escape")
        await ui.until("press O")
        assert world.provider.requests == []


async def test_x_ends_the_search_and_verifies_its_best_and_c_goes_on(world):
    held, go = hold_at(world, 2)
    async with tui() as ui:
        await accept(ui, "O", "Optimize smoke")
        await ui.until(lambda: held.is_set() and "ACCEPTED" in ui.text)
        await ui.press("a")
        assert "Wait for the result" in ui.said and ui.page.live_work
        await ui.press("x")
        go.set()
        await ui.until("2 → 3 of 4 pass")
        await accept(ui, "C", "Continue optimizing")
        await ui.until("2 → 4 of 4 pass")
        assert len(world.artifacts()) == 2


async def test_an_x_that_comes_after_the_search_does_not_stop_the_verification(world):
    held, go, pupil = threading.Event(), threading.Event(), world.pupil
    world.topics("billing")
    world.pupil = lambda r: (len(world.provider.requests) < 4 or held.set() or go.wait(60)) and pupil(r)
    async with tui() as ui:
        await accept(ui, "O", "Optimize smoke")
        await ui.until(held.is_set)
        await ui.press("x")
        go.set()
        await ui.until("0 → 1 of 1 pass")


async def test_quitting_during_a_call_leaves_it_resumable(world):
    held, go = hold_at(world, 1)
    async with tui() as ui:
        await accept(ui, "O", "Optimize smoke")
        await ui.until(held.is_set)
        backstage = ui.page.work._backstage
        await accept(ui, "q", "An optimization is running")
    world.project.wait_for(lambda: not backstage._thread.is_alive())
    go.set()
    assert world.project.cli("optimize", "--resume").code == 0


async def test_a_patch_that_is_left_out_must_be_verified_again(project):
    copy_example(project.root)
    project.cli("optimize", "-p", "heuristic", "--holdout", 0)
    async with tui() as ui:
        await opened(ui, "space", "a")
        assert "UNVERIFIED" in ui.text and "LEFT OUT" in ui.text and "Press r" in ui.said and "FIXED" not in ui.text
        await ui.press("space")
        assert "KEPT" in ui.text and "UNVERIFIED" not in ui.text
        await ui.press("space", "Y")
        assert ui.app.clipboard.endswith("--node decide --node draft")
        await accept(ui, "r", "Verify on support")
        await ui.until("Artifacts 2")
        assert list(ui.page.current.artifact.patches) == ["decide", "draft"] and "money-back" not in ui.text
        await accept(ui, "d", "Discard it?")
        await ui.until("FIXED      money-back")
    assert len(list((project.root / ".smithers/optimizations").rglob("*.json"))) == 3


async def test_an_edit_is_kept_as_a_draft_even_if_it_is_broken(world, monkeypatch):
    world.optimize()
    (artifact,) = world.artifacts()
    kept, edits = artifact.read_bytes(), iter(["Know billing. {{ tiket }}\n", "Know billing. {{ ticket }}\n"])
    monkeypatch.setattr(outside, "edit", lambda app, path, line: path.write_text(next(edits)))
    async with tui() as ui:
        await opened(ui, "e")
        assert "drops {{ ticket }}" in ui.said and "UNVERIFIED" in ui.text and "tiket" in ui.text
    async with tui() as ui:
        await opened(ui, "e")
        await accept(ui, "r", "Verify on smoke")
        await ui.until(lambda: "2 → 3 of 4 pass" in ui.text and len(ui.page.filed) == 2)
        assert artifact.read_bytes() == kept


async def test_a_hand_made_patch_arrives_unverified_and_one_that_fails_cannot_be_applied(world):
    async with tui() as ui:
        await ui.app.suites.review({"suite": "smoke"}, {"classify": f"Be nice.\n{PROMPT}"})
        await ui.until("Verify on smoke")
        await ui.press("escape")
        assert "UNVERIFIED" in ui.text and "+ Be nice." in ui.text and world.provider.requests == []
        await accept(ui, "r", "Verify on smoke")
        await ui.until("NOT KEPT  0.550")
        await ui.press("a")
        assert "Only patches that were kept" in ui.said and world.artifacts() == []


async def test_any_artifact_opens_and_its_text_stays_text(project):
    path = foreign_artifact(project)
    hostile = json.loads(path.read_text().replace("Cards matter.", "[/x] [a=b c] [b \\u001b[2J"))
    path.write_text(json.dumps(hostile | {"suiteId": "[/b]"}))
    project.write(".smithers/optimizations/torn.json", "{")
    async with tui() as ui:
        await opened(ui)
        assert 'case first ("my card was eaten")' in ui.text and "[/x] [a=b c] [b ␛[2J" in ui.text
        await ui.press("v", "right", "right", "g", "a")
        await ui.until(lambda: "no Python file" in ui.said)
        await ui.press("shift+tab", "j", "a", "r", "e", "u", "space")
        assert "UNREADABLE" in ui.text and "not valid JSON" in ui.said


async def test_the_review_can_be_drawn_the_moment_that_another_artifact_is_picked(project):
    artifact_file(project, {"a": "A", "b": "B"}, {}, ".smithers/optimizations/two.json", suiteId="pair")
    foreign_artifact(project)
    async with tui() as ui:
        await opened(ui)
        for index in (1, 0):
            ui.page.artifacts.go(index)
            assert all(ui.page.draw_row(row, 40) for row in range(ui.page.rows.count))
            await ui.until(ui.page.filed[index].artifact.suite_id or "frozen")


@sizes
def test_review(project, monkeypatch, snap_compare, size):
    copy_example(project.root)
    monkeypatch.setattr(planning, "default_label", lambda: "1")
    artifact = project.cli("optimize", "-p", "heuristic", "--format", "json").json["optimization"]
    project.write(artifact["artifactPath"], json.dumps(artifact | {"createdAtMs": NOW_MS - 60_000}))
    settle_clocks(project, monkeypatch)
    foreign_artifact(project)

    async def steps(ui):
        await opened(ui, "j")

    assert picture(snap_compare, size, steps)


@sizes
def test_search(world, snap_compare, size):
    world.topics("billing", "login", "fraud", "fraud", "cards", "loans", "other", "other")
    held, go = hold_at(world, 4)

    async def steps(ui):
        await accept(ui, "O", "Optimize smoke")
        await ui.until(lambda: held.is_set() and ui.page._drawn is ui.page.work.live.progress)

    try:
        assert picture(snap_compare, size, steps)
    finally:
        go.set()
