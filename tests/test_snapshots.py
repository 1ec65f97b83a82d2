"""Pictures of the example. `pytest --snapshot-update` redraws them; look at them before committing."""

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
    project.cli("eval")
    settle_clocks(project, monkeypatch)


@sizes
@pytest.mark.parametrize(
    "keys",
    [(), ("enter",), ("enter", "right"), ("enter", "m"), ("c",)],
    ids=["suites", "run", "tasks", "causes", "compare"],
)
def test_screen(example, snap_compare, size, keys):
    async def steps(ui):
        await ui.until("Limits")
        await ui.press(*keys)

    assert picture(snap_compare, size, steps)


@sizes
def test_empty_project(project, snap_compare, size):
    async def steps(ui):
        await ui.until("smithers init")

    assert picture(snap_compare, size, steps)
