"""The manual's examples run, its links lead somewhere, and its generated pages are current."""

import asyncio
import re
import runpy
import shlex
from pathlib import Path
from urllib.parse import unquote

import pytest

import smithers_tui

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def test_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "scripts/reference.py"))["PAGES_BY_FILE"].items():
        assert (ROOT / "docs" / name).read_text() == text(), "Run: python scripts/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\(<?(?!https?:)([^)#>]*)#?([^)>]*)>?\)", prose):
        path = page.parent / unquote(target) if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else ()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()


def test_every_public_name_resolves():
    assert all(callable(getattr(smithers_tui, name)) for name in smithers_tui.__all__)


@pytest.fixture
def manual(project, provider):
    project.write(".smithers/workflows/support.py", blocks("docs/workflows.md", "python")[0])
    project.write("evals/smoke.jsonl", blocks("docs/cases.md", "jsonl")[0])
    project.write("smithers.toml", blocks("docs/evals.md", "toml")[0])

    def answer(request):
        if "Rubric" in request.text:
            return {"score": 1}
        return (
            {"category": "billing", "amount": 900 * ("900" in request.prompt)}
            if "Classify" in request.prompt
            else "Sorry."
        )

    provider.answer = answer
    return project


@pytest.mark.parametrize(("page", "codes"), [("docs/evals.md", [0, 0]), ("docs/durable.md", [3, 0, 0, 0])])
def test_shell_examples(manual, page, codes):
    assert [manual.cli(*shlex.split(line)[1:]).code for line in blocks(page, "sh")[0].splitlines()] == codes


def test_the_python_example(manual, capfd):
    example = {}
    exec(blocks("docs/evals.md", "python")[0], example)
    asyncio.run(example["check"]())
    assert "double-charge True" in capfd.readouterr().out


def test_the_readme_example(manual):
    manual.write(".smithers/workflows/support.py", blocks("README.md", "python")[0])
    manual.write("evals/smoke.jsonl", blocks("README.md", "jsonl")[0])
    manual.write("smithers.toml", "")
    assert manual.cli("eval", "--agent-model", "openai/test").code == 0
