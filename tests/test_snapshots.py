"""Pictures of the example. `pytest --snapshot-update` redraws them; look at them before committing."""

import json

import pytest
from tui_support import SIZES, picture, settle_clocks

from smithers_tui.engine.scaffold import copy_example

sizes = pytest.mark.parametrize("size", SIZES, ids=lambda size: f"{size[0]}x{size[1]}")


@pytest.fixture
def example(project, monkeypatch):
    """Two runs, between which an edit of a prompt fixed one case and broke others."""
    copy_example(project.root)
    prompt = project.read("evals/prompts/classify.md")
    project.write("evals/prompts/classify.md", prompt.replace("return, charged twice", "money back"))
    project.cli("eval", "--run-label", "main")
    project.write("evals/prompts/classify.md", prompt)
    project.cli("eval", "--run-label", "edited")
    settle_clocks(project, monkeypatch)


@sizes
@pytest.mark.parametrize(
    "keys",
    [(), ("enter",), ("enter", "right"), ("enter", "m"), ("c",)],
    ids=["suites", "run", "tasks", "causes", "compare"],
)
def test_screen(example, snap_compare, size, keys):
    async def steps(ui):
        await ui.until("Report")
        await ui.press(*keys)

    assert picture(snap_compare, size, steps)


@sizes
def test_runs(project, monkeypatch, snap_compare, size):
    copy_example(project.root)
    for name, ticket in (("loud", "Refund order 4103, it is too loud."), ("jacket", "Where is order 4104?")):
        project.cli("up", "evals/support.py", "--run-id", name, "--input", json.dumps({"ticket": ticket}))
    settle_clocks(project, monkeypatch)

    async def steps(ui):
        await ui.until("Runs(1)")
        await ui.press("6")

    assert picture(snap_compare, size, steps)


@sizes
def test_empty_project(project, snap_compare, size):
    async def steps(ui):
        await ui.until("smithers init")

    assert picture(snap_compare, size, steps)
