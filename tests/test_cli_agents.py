"""CliAgent, against fake programs that write what the real ones are documented to."""

import json
import os
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tool_support import alive, attempts

from smithers_tui import CliAgent
from smithers_tui.engine.agents.clis import _answer
from smithers_tui.engine.limits import VALUE_BYTES
from smithers_tui.engine.tools.orders import Ending

FAKE = """\
#!{python} -IS
import json, os, sys, time
home = os.path.dirname(__file__)
plan = json.load(open(__file__ + ".json"))
if sys.argv[-1] == "status":
    sys.exit(not plan["logged_in"])
seen = dict(args=sys.argv[1:], prompt=sys.stdin.read(), files=os.listdir(), env=dict(os.environ), pid=os.getpid())
with open(home + "/calls", "a") as calls:
    print(json.dumps(seen), file=calls)
print("warning: something", file=sys.stderr)
time.sleep(plan["sleep"])
print(plan["output"])
sys.exit(plan["code"])
"""
VERDICT = '{"score": 0.9, "reason": "polite"}'


def claude(text, **fields):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": 5}
    result = {"type": "result", "subtype": "success", "is_error": False, "result": text, "stop_reason": "end_turn"}
    return json.dumps({**result, "usage": usage, "total_cost_usd": 0.25, **fields})


def codex(text, *items, end=None):
    said = [{"type": "agent_message", "text": "Let me see."}, *items, {"type": "agent_message", "text": text}]
    events = [{"type": "thread.started"}, {"type": "error", "message": "Reconnecting... 1/5"}]
    events += [{"type": "item.completed", "item": item} for item in said]
    events += [end or {"type": "turn.completed", "usage": {"input_tokens": 10, "output_tokens": 5}}]
    return "\n".join(map(json.dumps, events))


OUTPUTS = {"claude": claude, "codex": codex}
COMMAND = {"type": "command_execution", "command": "ls", "aggregated_output": "flow.py", "status": "completed"}


class Programs:
    def __init__(self, folder):
        self.folder = folder

    def install(self, name, output, code=0, logged_in=True, sleep=0):
        (self.folder / name).write_text(FAKE.format(python=sys.executable))
        (self.folder / name).chmod(0o755)
        plan = {"output": output, "code": code, "logged_in": logged_in, "sleep": sleep}
        (self.folder / f"{name}.json").write_text(json.dumps(plan))

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """The only programs on PATH."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return Programs(tmp_path / "bin")


def asking(project, agent, case=None):
    project.workflow(f"""
        class Answer(BaseModel):
            score: float
        ask = Task("ask", agent={agent}, output=Answer, prompt="--help me")
        @workflow
        async def flow():
            await ask()
    """)
    project.cases(case or {})


@pytest.mark.parametrize(
    ("name", "key", "cost"), [("claude", "ANTHROPIC_API_KEY", 0.25), ("codex", "OPENAI_API_KEY", None)]
)
def test_a_task_agent_works_in_the_root_with_only_its_own_key(project, programs, name, key, cost):
    project.write(".env", "".join(f"{v}_API_KEY=sk-{v}-123456\n" for v in ("ANTHROPIC", "OPENAI", "GEMINI")))
    programs.install(name, OUTPUTS[name](VERDICT))
    asking(project, f'CliAgent("{name}", model="big", instructions="Be brief.", args=["--add-dir", "x"])')
    assert project.eval().only["output"]["ask"][0]["score"] == 0.9
    (call,), (attempt,) = programs.calls, attempts(project)
    assert call["args"][-4:] == ["--model", "big", "--add-dir", "x"]
    assert not [word for word in call["args"] if "danger" in word or "permission" in word or "approve" in word]
    assert call["prompt"].startswith("Be brief.") and call["prompt"].endswith("--help me")
    assert "flow.py" in call["files"] and ".env" not in call["files"]
    assert [variable for variable in call["env"] if variable.endswith("_API_KEY")] == [key]
    assert (attempt.input_tokens, attempt.output_tokens, attempt.cost_usd) == (10, 5, cost)


@pytest.mark.parametrize(
    ("provider_name", "name", "off"),
    [("claude-code", "claude", "--tools  --strict-mcp-config"), ("codex", "codex", "features.shell_tool=false")],
)
def test_a_judge_has_no_tools_and_an_empty_folder(project, programs, provider_name, name, off):
    programs.install(name, OUTPUTS[name](VERDICT))
    asking(project, "FunctionAgent(lambda prompt: {'score': 1})", {"judge": {"instructions": "Polite."}})
    for flags in (("--judge-provider", provider_name), ()):
        assert project.eval(*flags).only["assertions"][-1]["score"] == 0.9
        call = programs.calls[-1]
        assert off in " ".join(call["args"]) and call["files"] == [] and "Polite." in call["prompt"]
        assert not os.path.exists(call["env"]["PWD"])  # noqa: PTH110


def test_a_workflow_of_cli_agents_is_judged_by_its_own_cli_and_not_by_another_key(project, programs, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1")
    programs.install("claude", claude(VERDICT))
    asking(project, 'CliAgent("claude", args=["--permission-mode", "acceptEdits"])', {"judge": {"instructions": "Ok."}})
    assert project.eval().code == 0
    assert ["acceptEdits" in call["args"] for call in programs.calls] == [True, False]


def test_a_cli_that_is_logged_out_gives_way_to_its_vendors_api(project, programs):
    programs.install("claude", claude(VERDICT), logged_in=False)
    asking(project, "FunctionAgent(lambda prompt: {'score': 1})", {"judge": {"instructions": "Polite."}})
    result = project.eval("--judge-provider", "claude")
    assert result.code == 5 and "ANTHROPIC_API_KEY" in result.only["assertions"][-1]["reason"]


def test_codex_shows_its_commands_as_a_task_agent_and_may_run_none_as_a_judge(project, programs):
    programs.install("codex", codex(VERDICT, COMMAND))
    asking(project, 'CliAgent("codex")', {"judge": {"instructions": "Polite."}})
    result = project.eval()
    assert result.code == 5 and "used a tool" in result.only["assertions"][-1]["reason"]
    assert "command_execution" in attempts(project)[0].calls_json


@pytest.mark.parametrize(
    ("name", "output", "status", "code", "exits"),
    [
        ("claude", claude("Not logged in", is_error=True), 1, "CLI_FAILED", 5),
        ("claude", claude(VERDICT, is_error=True, api_error_status=529), 0, "CLI_FAILED", 5),
        ("claude", claude(VERDICT), 1, "CLI_FAILED", 5),
        ("claude", "Usage: claude [options]", 0, "CLI_FAILED", 5),
        ("claude", claude("No.", stop_reason="refusal"), 0, "MODEL_REFUSED", 1),
        ("claude", claude(None, subtype="error_max_turns", is_error=True), 1, "STEP_LIMIT", 1),
        ("codex", codex(VERDICT, end={"type": "turn.failed", "error": {"message": "limit"}}), 1, "CLI_FAILED", 5),
        ("codex", codex(VERDICT, end={"type": "turn.started"}), 0, "CLI_FAILED", 5),
        ("codex", None, 0, "PROGRAM_MISSING", 5),
    ],
    ids=range(9),
)
def test_a_cli_that_fails(project, programs, name, output, status, code, exits):
    if output:
        programs.install(name, output, status)
    asking(project, f'CliAgent("{name}")')
    result = project.eval()
    assert (result.only["error"]["code"], result.code) == (code, exits)


def test_an_earlier_message_never_stands_in_for_one_that_was_lost():
    whole = codex("The end.")
    assert _answer(CliAgent("codex"), Ending(output=f"[warn] slow\n{whole}")).text == "The end."
    for ending in (Ending(output=whole.replace('The end."}}', "The e")), Ending(output=whole, size=VALUE_BYTES + 1)):
        assert _answer(CliAgent("codex"), ending).text is None


@given(st.sampled_from(list(OUTPUTS)), st.data())
def test_any_value_in_any_field_gives_an_answer_that_can_be_stored_or_an_error(name, data):
    output = codex("Hi", COMMAND) if name == "codex" else claude("Hi")
    start, end = data.draw(st.sampled_from([m.span() for m in re.finditer(r'(?<=: )("[^"]*"|[\w.]+)', output)]))
    junk = data.draw(st.sampled_from(["null", "NaN", "1e999", "-1", "9" * 30, "[]", "{}", '"x"', "true", "[" * 5000]))
    answer = _answer(CliAgent(name), Ending(output=output[:start] + junk + output[end:]))
    assert answer.error if answer.text is None else isinstance(answer.text, str)
    assert all(0 <= number < 2**63 for number in (answer.input_tokens, answer.output_tokens, answer.cost_usd or 0))


def test_a_cli_that_never_answers_is_killed(project, programs):
    programs.install("claude", "", sleep=600)
    asking(project, 'CliAgent("claude", timeout=1.5)')
    result = project.eval()
    assert (result.only["error"]["code"], result.code) == ("PROVIDER_TIMEOUT", 5)
    assert not alive(programs.calls[0]["pid"])
