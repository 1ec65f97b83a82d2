"""Runs the files and scripts in the docs, as they are printed."""

import json
import os
import re
import subprocess
import sysconfig
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest
from provider import Response, chat

DOCS = Path(__file__).parents[1] / "docs"
GOOD, BAD = {"refund": "pass", "crash": "pass"}, {"refund": "pass", "crash": "fail"}
UNSURE = {"refund": "inconclusive", "crash": "inconclusive"}


def needs(package):
    return pytest.mark.skipif(find_spec(package) is None, reason=f"needs {package}")


def follow(project, heading):
    section = (DOCS / "existing-code.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    for name, text in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', section, re.DOTALL):
        project.write(name, text)
    return lambda: project.cli("eval", "--suite", "triage", "--format", "json", "-j", 2).verdicts


def category(text):
    return {"category": "billing" if "refund" in text else "bug"}


@needs("pydantic_ai")
def test_a_pydantic_ai_agent(project, provider, monkeypatch):
    def reply(request, output):
        function = {"name": request.body["tools"][0]["function"]["name"], "arguments": json.dumps(output)}
        return chat(None, "tool_calls", tool_calls=[{"id": "1", "type": "function", "function": function}])

    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
    verdicts = follow(project, "A pydantic-ai agent")
    provider.answer = lambda request: reply(request, category(request.prompt))
    assert verdicts() == GOOD
    provider.answer = lambda request: reply(request, {"category": "billing" if "refund" in request.text else "?"})
    assert verdicts() == BAD
    for status in (401, 429, 503):
        provider.script(Response({"error": {"message": "no"}}, status, {"retry-after-ms": "1"}))
        assert verdicts() == UNSURE


@needs("langgraph")
def test_a_langgraph_graph(project):
    verdicts = follow(project, "A LangGraph graph")
    for body, expected in (
        ("return 'billing' if 'refund' in ticket else 'bug'", GOOD),
        ("return 'billing'", BAD),
        ("raise ConnectionResetError", UNSURE),
    ):
        project.write("app/models.py", f"def classify_ticket(ticket):\n    {body}\n")
        assert verdicts() == expected


def test_an_http_service(project, provider):
    verdicts = follow(project, "An HTTP service")
    project.write(".env", f"TRIAGE_URL={provider.origin}\n")
    provider.answer = lambda request: Response(category(request.body["ticket"]))
    assert verdicts() == GOOD
    provider.answer = lambda request: Response({"category": "billing"}, 200 if "refund" in str(request.body) else 500)
    assert verdicts() == BAD
    for status in (503, 0):
        provider.script(Response(status=status))
        assert verdicts() == UNSURE


@pytest.mark.parametrize(
    ("body", "code", "title"),
    [
        ("pass", 0, None),
        ("raise ValueError", 1, "Regression"),
        ("raise HarnessFault('down')", 5, "No verdict"),
        ("(", 4, "Not run"),
    ],
)
def test_the_github_actions_recipe(project, body, code, title):
    script = re.search(r"run: \|\n((?: {10}.*\n)+)", (DOCS / "ci.md").read_text())[1]
    project.workflow("@workflow\nasync def flow(): pass")
    project.cases({"id": "one"})
    project.eval("--report", "evals/smoke.baseline.json")
    project.workflow(f"@workflow\nasync def flow(): {body}")
    summary = project.write("summary.md", "")
    path = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": str(summary)}
    done = subprocess.run(
        ["bash", "-e", "-c", textwrap.dedent(script)], capture_output=True, text=True, env=environment
    )
    assert done.returncode == code
    assert re.findall("::error title=(.*?)::", done.stdout) == [title] * bool(title)
    assert ("<h2>" in summary.read_text()) == (code != 4)
