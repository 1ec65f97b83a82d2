"""The tool loop, users' tools, the file tools and the scratch copy."""

import json
import math
import random
from contextlib import suppress

import pytest
import regex
from provider import Response
from tool_support import IMPORTS, attempts, calling, in_a_task, outcomes, tool_results, with_args

from smithers_tui import Agent
from smithers_tui.engine.tools import files
from smithers_tui.engine.tools.output import Capture, clip
from smithers_tui.engine.tools.tool import tool_names
from smithers_tui.text.lines import plain_text
from smithers_tui.text.tasks import task_lines
from smithers_tui.tools import bash, read

DESK = (
    IMPORTS
    + '''
from datetime import date

class Answer(BaseModel):
    text: str

def find_order(number: int, since: date | None = None) -> dict:
    """Look up an order."""
    if number == 0:
        raise LookupError("no such order")
    if number == 1:
        raise ConnectionRefusedError
    return {"number": number, "year": since and since.year}

@tool(side_effect=True)
def refund(amount: float) -> str:
    Path("refunded").touch()
    return "done"

@tool
async def slow():
    await asyncio.Event().wait()

tools = [find_order, refund, slow, read, write]
agent = Agent(tools=tools, max_steps=3, fallback=FALLBACK)
reply = Task("reply", agent=agent, prompt="Help", output=Answer)

@workflow
async def flow():
    await reply()
'''
)
DONE = {"text": "done"}


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


@pytest.fixture
def desk(project, provider):
    project.workflow(DESK.replace("FALLBACK", "None"))
    project.cases({})
    return project


def test_a_typed_function_is_described_called_and_shown(desk, provider):
    provider.script(calling(("find_order", {"number": "7", "since": "2024-01-02"})), "not json", DONE)
    assert desk.eval().only["output"]["reply"][0]["text"] == "done"
    first, second, third = provider.requests
    described = first.body["tools"][0]["function"]
    assert (described["name"], described["description"]) == ("find_order", "Look up an order.")
    assert described["parameters"]["required"] == ["number"] and "response_format" not in first.body
    assert second.body["messages"][-1] == {
        "role": "tool",
        "tool_call_id": "c0",
        "content": '{"number": 7, "year": 2024}',
    }
    assert "cannot be used" in third.prompt
    (attempt,) = attempts(desk)
    assert attempt.input_tokens == 30 and all(call["from_code"] for call in json.loads(attempt.calls_json))
    shown = plain_text(task_lines([attempt], [], 0, 80))
    assert shown.index("Tool find_order") < shown.index('│ {"number": 7, "year": 2024}') < shown.index("Correction")


def test_the_model_hears_of_its_mistakes(desk, provider):
    mistakes = calling(
        *(("find_order", given) for given in ({"number": 0}, {"number": "x"}, {"number": 2, "extra": 1}, "{broken")),
        ("nothing", {}),
        ("slow", {}),
        ("read", {"path": "../secret"}),
    )
    provider.script(mistakes, DONE)
    assert desk.eval("--tool-timeout-ms", 500).code == 0
    wanted = [
        "no such order",
        "valid integer",
        "extra",
        "Invalid JSON",
        "no tool nothing",
        "500 ms",
        "outside the root",
    ]
    for words, result in zip(wanted, tool_results(provider.requests[1]), strict=True):
        assert result.startswith("Error: ") and words in result
    assert "{broken" in plain_text(task_lines(attempts(desk), [], 0, 80))


def test_the_step_limit_is_a_real_failure_and_a_tools_fault_is_not(desk, provider):
    provider.script(calling(("find_order", {"number": 2})))
    result = desk.eval()
    assert (result.code, result.only["error"]["code"], len(provider.requests)) == (1, "STEP_LIMIT", 4)
    provider.script(calling(("find_order", {"number": 1})), DONE)
    assert desk.eval().code == 5


def test_a_side_effect_needs_a_stub_or_the_flag(desk, provider):
    provider.answer = lambda request: DONE if tool_results(request) else calling(("refund", {"amount": 5}))
    result = desk.eval()
    assert (result.code, result.only["error"]["code"]) == (5, "SIDE_EFFECT_BLOCKED")
    desk.cases({"stubs": {"refund": "stubbed"}})
    assert (desk.eval().code, tool_results(provider.requests[-1])) == (0, ["stubbed"])
    assert not (desk.root / "refunded").exists()
    desk.cases({})
    assert desk.eval("--allow-side-effects").code == 0 and (desk.root / "refunded").exists()


def test_a_fallback_never_repeats_a_side_effect(desk, provider):
    desk.workflow(DESK.replace("FALLBACK", "Agent(tools=tools)"))
    provider.script(calling(("refund", {"amount": 5})), Response(status=402), DONE)
    assert (desk.eval("--allow-side-effects").code, len(provider.requests)) == (5, 2)


@pytest.mark.parametrize("kind", ["tool", "task"])
def test_neither_a_retry_nor_a_resume_repeats_a_side_effect_and_a_captured_case_stubs_it(project, provider, kind):
    project.workflow(f"""
        from smithers_tui.tools import tool
        @{kind}(side_effect=True)
        def refund(amount: int) -> str:
            with open("refunded", "a") as log:
                log.write(f"{{amount}} ")
            return "done"
        reply = Task("reply", agent=Agent(tools=[refund], max_steps=1), prompt="Help", retries=1, backoff=0)
        @workflow
        async def flow():
            await reply()
    """)
    twice = calling(("refund", {"amount": 5}), ("refund", {"amount": 5}))
    provider.script(twice, twice, twice, Response(status=401), twice, "ok", twice, "ok")
    assert (project.cli("up", "flow.py", "--run-id", "r").code, len(provider.requests)) == (1, 4)
    assert (project.cli("up", "--resume", "r").code, project.read("refunded")) == (0, "5 5 ")
    assert tool_results(provider.requests[-1]) == ["done", "done"]
    assert project.cli("capture", "r", "-c", "evals/smoke.jsonl").json["stubs"] == {"refund": "done"}
    assert (project.eval().code, project.read("refunded")) == (0, "5 5 ")


def test_a_model_never_reads_a_key(desk, provider):
    desk.write(".env", "OPENAI_API_KEY=sk-0123456789abcdef\n")
    provider.script(calling(("read", {"path": ".env"})), DONE)
    assert desk.eval("--root", ".").code == 0
    assert tool_results(provider.requests[1]) == ["OPENAI_API_KEY=[redacted OPENAI_API_KEY]\n"]


def test_a_task_can_be_a_tool_and_a_partial_keeps_what_it_bound(project, provider):
    project.workflow("""
        from functools import partial
        @task
        def double(n: int) -> int:
            return 2 * n
        def greet(name: str, customer: object):
            return f"{name} of {customer}"
        ask = Task("ask", agent=Agent(tools=[double, partial(greet, customer="acme")]), prompt="Go")
        @workflow
        async def flow():
            await ask()
    """)
    project.cases({"expected": {"outputContains": {"double": [{"value": 4}]}}})
    provider.script(
        calling(("double", {"n": 2}), ("greet", {"name": "a"}), ("greet", {"name": "a", "customer": 1})), "ok"
    )
    assert project.eval().code == 0
    assert tool_results(provider.requests[1])[:2] == ["4", "a of acme"]
    assert "bad arguments" in tool_results(provider.requests[1])[2]


def test_tools_are_checked_when_the_agent_is_made():
    def opaque(handle: Capture): ...

    assert tool_names(Agent(tools=[read], fallback=Agent(tools=[bash, read]))) == ["read", "bash"]
    assert list(bash.definition()["function"]["parameters"]["properties"]) == ["command"]
    for tools, words in (
        ([lambda: 1], "name it"),
        ([read, read], "different names"),
        ([opaque], "JSON"),
        (["x"], "is a"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            Agent(tools=tools)


def test_file_tools(project):
    project.write("notes/a.txt", b"one\r\ntwo \xff\r\ntwo\r\n")
    in_a_task(
        project,
        """
        await write("new/deep/b.md", "two 返金\\n")
        await edit("notes/a.txt", "one", "uno")
        seen = [await read("notes/a.txt", 3, 1), await grep(r"^two\\b"), await grep("two", "new", "*.txt")]
        seen.append(repr(((await root()) / "notes/a.txt").read_bytes()))
        for mistake in (edit("notes/a.txt", "two", "x"), edit("notes/a.txt", "", "x"), read("gone"), read("notes"),
                        write("notes/a.txt/b", ""), grep("(")):
            try:
                await mistake
            except Exception as error:
                seen.append(error.code)
        return [*seen, await edit("notes/a.txt", "two", "x", replace_all=True)]
        """,
    )
    with_args(project, a=None)
    assert outcomes(project.eval())["a"] == [
        "two\r\n",
        "new/deep/b.md:1:two 返金\nnotes/a.txt:2:two \ufffd\nnotes/a.txt:3:two\n",
        "",
        repr(b"uno\r\ntwo \xff\r\ntwo\r\n"),
        *("EDIT_MISMATCH", "EDIT_MISMATCH", "FILE_NOT_FOUND", "FILE_ERROR", "FILE_ERROR", "PATTERN_INVALID"),
        "Made 2 replacements in notes/a.txt.",
    ]
    (attempt,) = attempts(project)
    assert attempt.reuse_key is None
    assert "Tool edit  failed" in plain_text(task_lines([attempt], [], 0, 80))


@pytest.mark.parametrize("flags", [(), ("--root", ".")])
def test_file_tools_cannot_leave_the_root(project, tmp_path, flags):
    outside = tmp_path / "acme-outside"
    outside.mkdir()
    (outside / "secret").write_text("classified")
    for name, target in (("door", outside), ("dangling", outside / "new"), ("loop", "loop")):
        (project.root / name).symlink_to(target)
    in_a_task(
        project,
        """
        codes = {await grep("classi[f]ied")}
        for use in (read(arg), write(arg, "x"), edit(arg, "classi", "x"), grep("c", arg)):
            try:
                codes.add(await use)
            except Exception as error:
                codes.add(error.code)
        return sorted(codes)
        """,
    )
    paths = ["../acme-outside/secret", str(outside / "secret"), "door/secret", "dangling", "loop/../door/secret"]
    with_args(project, **{f"p{n}": path for n, path in enumerate(paths)})
    assert list(outcomes(project.eval(*flags)).values()) == [["", "PATH_OUTSIDE_ROOT"]] * len(paths)
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("secret", "classified")]


def test_each_case_gets_its_own_copy_without_secrets_or_answers(project, temporary):
    left_out = ".env .env.local .git/HEAD .smithers/x evals/more/other.jsonl a.log build/x src/local .venv/pyvenv.cfg"
    for name in (*left_out.split(), "a.baseline.json", "src/app.py", "src/keep.log"):
        project.write(name, "")
    project.write(".gitignore", "*.log\n/build/\n")
    project.write("src/.gitignore", "local\n!keep.log\n")
    (project.root / "link").symlink_to(project.root / "src/app.py")
    in_a_task(
        project,
        """
        here = await root()
        found = sorted(str(path.relative_to(here)) for path in here.rglob("*") if not path.is_dir())
        await write("link", await read("src/app.py") + arg)
        return [*found, await read("src/app.py")]
        """,
    )
    with_args(project, a="a", b="b")
    kept = [".gitignore", "flow.py", "link", "src/.gitignore", "src/app.py", "src/keep.log"]
    assert outcomes(project.eval("-j", 2)) == {"a": [*kept, "a"], "b": [*kept, "b"]}
    assert project.read("src/app.py") == "" and not any(temporary.iterdir())


def test_reads_make_no_copy_and_see_just_what_a_copy_would_hold(project, temporary):
    project.write("../config/git/ignore", "*.private\n")
    names = [".env", "evals/other.jsonl", "build/x", "notes.private", "src/app.py"]
    for name in names:
        project.write(name, "# needle")
    project.write(".gitignore", "build/\n")
    (project.root / "src/link").symlink_to("../.env")
    in_a_task(
        project,
        """
        async def look():
            seen = [await grep("# n[e]edle"), await grep("need", "src", "**/*.py")]
            for path in arg:
                for use in (read(path), grep("need", path)):
                    try:
                        seen.append(await use)
                    except Exception as error:
                        seen.append(error.code)
            return seen
        before, copied = await look(), os.listdir(os.environ["TMPDIR"])
        await root()
        after = await look()
        await write("build/made", "needle")
        return [before, after, copied, await grep("^needle"), await grep("^needle", "build")]
        """,
    )
    with_args(project, a=["src/link", "build", *names, str(project.root / "src/app.py"), "../acme/src/app.py"])
    before, after, *rest = outcomes(project.eval())["a"]
    line = "src/app.py:1:# needle\n"
    assert before == after == [line, line, *["FILE_NOT_FOUND"] * 12, "# needle", line, *["PATH_OUTSIDE_ROOT"] * 4]
    assert rest == [[], "", "build/made:1:needle\n"]


def test_greps_shortcut_misses_no_line(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_CHARACTERS", 16)
    pick = random.Random(0).choices
    lines = ["".join(pick("ab B|", k=number % 6)) for number in range(60)]
    (tmp_path / "text").write_text("\n".join(lines) + "\n")
    pieces = [*"aabb |?*+^$.()", "{0,1}", "[a|]", r"\|", r"\b", "(?i)", "(?!b)", "{e<=1}"]
    for size in list(range(1, 7)) * 150:
        with suppress(regex.error):
            search = regex.compile(pattern := "".join(pick(pieces, k=size))).search
            found = files._candidates(tmp_path / "text", files._needles(pattern), math.inf)
            assert [p for p in found if search(p[1])] == [p for p in enumerate(lines, 1) if search(p[1])], pattern


@pytest.mark.parametrize(("damage", "verdict"), [("pass", "pass"), ("shutil.rmtree(here.parent)", "inconclusive")])
def test_a_run_that_is_resumed_finds_what_its_tasks_wrote_or_has_no_verdict(project, damage, verdict):
    project.workflow(f"""
        import shutil
        from smithers_tui.tools import *
        @task
        async def first(crash):
            await write("note", "kept")
        @task
        async def second(crash):
            here = await root()
            if crash and not Path("crashed").exists():
                Path("crashed").touch()
                {damage}
                os._exit(1)
            return await read("note")
        @workflow
        async def flow(crash=False):
            await first(crash)
            await second(crash)
    """)
    expected = {"outputContains": {"second": [{"text": "kept"}]}}
    project.cases({"id": "calm"}, {"id": "crash", "input": {"crash": True}, "expected": expected})
    assert project.eval().verdicts == {"calm": "pass", "crash": verdict}


def test_a_tool_outside_a_task_says_why_not(project):
    project.workflow(f"{IMPORTS}@workflow\nasync def flow():\n    await read('flow.py')")
    project.cases({})
    assert "only inside a task" in project.eval().only["error"]["message"]


def test_long_output_keeps_its_ends_and_marks_the_cut():
    capture = Capture(10)
    for chunk in (b"start", *[b"x" * 9999] * 50, "返金".encode()):
        capture.add(chunk)
    assert len(capture.data) < 20_000
    assert clip(capture.text, 10, capture.size) == "start\n[cut: 499951 of 499961 bytes left out]\n金"
    assert (clip("0123456789", 10), clip("ab", 1)) == ("0123456789", "a\n[cut: 1 of 2 bytes left out]\n")


def test_a_watch_round_reuses_replies_but_redoes_what_tools_wrote(project, provider):
    project.write("last.md", "First: {{ text }}")
    project.workflow("""
        from smithers_tui.tools import *
        author = Task("author", agent=Agent(tools=[write]), prompt="Write")
        last = Task("last", agent=Agent(), prompt=Path("last.md"))
        @task
        async def sign():
            await edit("note", "draft", "signed")
        @task
        async def look():
            return await read("note")
        @workflow
        async def flow():
            await author()
            await sign()
            await last(text=await look())
    """)
    project.cases({})
    writing = calling(("write", {"path": "note", "content": "draft"}))
    provider.answer = lambda request: writing if request.prompt == "Write" else request.prompt
    with project.spawn("eval", "flow.py", "--cases", "evals/smoke.jsonl", "--watch", "--format", "jsonl") as process:
        try:
            process.stdout.readline()
            project.write("last.md", "Second: {{ text }}")
            (result,) = json.loads(process.stdout.readline())["eval"]["results"]
        finally:
            process.terminate()
    assert result["output"]["last"][0]["text"] == "Second: signed" and len(provider.requests) == 4
    assert [attempt.calls_json.count('"wrote": true') for attempt in attempts(project)[-4:]] == [1, 1, 0, 0]
