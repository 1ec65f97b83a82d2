import json
import sqlite3

import pytest
from provider import Response

from smithers_tui import InvalidInput, run_suite

TRIAGE = """
class Triage(BaseModel):
    category: str
    amount: float = 0

classify = Task("classify", agent=Agent(temperature=0.2), output=Triage, prompt="Classify: {{ ticket }}")

@workflow
async def flow(ticket: str):
    return (await classify(ticket=ticket)).category
"""


def attempts(project):
    connection = sqlite3.connect(project.root / ".smithers/store/smithers.db")
    connection.row_factory = sqlite3.Row
    return [dict(row) for row in connection.execute("select * from attempts order by id")]


def test_a_structured_reply_becomes_rows_and_a_journal_entry(project, provider):
    project.workflow(TRIAGE)
    project.cases({"input": {"ticket": "refund"}})
    project.write("smithers.toml", '[prices]\n"openai/test" = { input = 1000, output = 2000 }')
    provider.script('Sure!\n```json\n{"category": "billing"}\n```')
    assert project.eval().only["output"] == {
        "classify": [{"nodeId": "classify", "iteration": 0, "category": "billing", "amount": 0}],
        "output": [{"nodeId": "output", "iteration": 0, "text": "billing"}],
    }
    (request,) = provider.requests
    assert (request.model, request.prompt, request.body["temperature"]) == ("test", "Classify: refund", 0.2)
    (attempt,) = attempts(project)
    assert (attempt["prompt_json"], attempt["input_tokens"], attempt["cost_usd"]) == ('"Classify: refund"', 10, 0.02)
    assert json.loads(attempt["calls_json"])[0]["reply"].startswith("Sure!")


def test_a_reply_that_misses_the_schema_is_corrected(project, provider):
    project.workflow(TRIAGE)
    project.cases({"input": {"ticket": "x"}})
    provider.script("no idea", {"amount": 1}, {"category": "bug"})
    assert project.eval().code == 0
    assert "category: Field required" in provider.requests[2].prompt


def test_corrections_end_after_three(project, provider):
    project.workflow(TRIAGE)
    project.cases({"input": {"ticket": "x"}})
    provider.script("no idea")
    result = project.eval()
    assert (result.code, result.only["error"]["code"], len(provider.requests)) == (1, "OUTPUT_INVALID", 4)


def test_input_text_reaches_the_model_verbatim(project, provider):
    text = "{# {{other}} {0} <b>& \r\n\ud83d 返金"
    project.workflow("""
        echo = Task("echo", agent=Agent(), prompt="{{ text }}")
        @workflow
        async def flow(text):
            await echo(text=text)
    """)
    project.cases({"input": {"text": text}, "expected": {"output": {"echo": [{"text": text}]}}})
    assert project.eval().code == 0
    assert provider.requests[0].prompt == text


def test_any_json_value_is_compared_reported_and_shown_exactly(project):
    values = [None, True, 0, -0.0, 1e308, 2**80, "", "\x00\x1b[2J\u2028", "\udc00", [], {}, {"": [[None]], "a.b": 1.5}]
    project.workflow("""
        @task
        def echo(value):
            return {"value": value}
        @workflow
        async def flow(value):
            await echo(value)
    """)
    pairs = [(value, wanted) for value in values for wanted in (value, 1 if value is True else "other")]
    project.cases(*({"input": {"value": v}, "expected": {"output": {"echo": [{"value": w}]}}} for v, w in pairs))
    printed = project.cli("eval", "flow.py", "--cases", "evals/smoke.jsonl").out
    results = json.loads(project.read(".smithers/evals/smoke.json"))["results"]
    for (value, wanted), result in zip(pairs, results, strict=True):
        assert repr(result["output"]["echo"][0]["value"]) == repr(result["input"]["value"]) == repr(value)
        assert result["passed"] == (wanted is value)
    shown = [row.strip()[2:] for row in printed.split("\n") if row.strip().startswith("+ ")]
    assert shown == [json.dumps(value) for value in values]


def test_a_name_that_utf8_cannot_hold_is_stored_all_the_same(project):
    project.workflow("@workflow\nasync def flow(name): await wait_for_event(name)")
    project.cases({"input": {"name": "\0\ud800"}, "expected": {"status": "waiting-event"}})
    assert project.eval().code == 0


def test_a_result_that_json_cannot_hold_fails_by_name(project):
    project.workflow("""
        @task
        def mean():
            return float("nan")
        @workflow
        async def flow():
            await mean()
    """)
    project.cases({"expected": {"output": {"mean": [{"value": None}]}}})
    assert project.eval().only["error"]["code"] == "OUTPUT_NOT_JSON"


def test_bad_input_fails_the_run(project, provider):
    project.workflow(TRIAGE)
    project.cases({"input": {"tiket": "x"}})
    result = project.eval()
    assert (result.code, result.only["error"]["code"], provider.requests) == (1, "INPUT_INVALID", [])
    assert "ticket: Missing required argument" in result.only["error"]["message"]


def test_retries_keep_their_idempotency_key_and_each_attempt_is_journalled(project):
    project.workflow("""
        keys = set()
        @task(retries=2, backoff=0.01)
        def flaky():
            keys.add(current_task().idempotency_key)
            if current_task().attempt < 3:
                raise ValueError("not yet")
            return len(keys)
        @workflow
        async def flow():
            await flaky()
            await flaky()
    """)
    project.cases({"expected": {"output": {"flaky": [{"value": 1}, {"value": 2}]}}})
    assert project.eval().code == 0
    assert [(a["iteration"], a["attempt"], a["state"]) for a in attempts(project)[:4]] == [
        (0, 1, "failed"),
        (0, 2, "failed"),
        (0, 3, "finished"),
        (1, 1, "failed"),
    ]


def test_a_workflow_can_catch_a_task_that_failed_for_good(project):
    project.workflow("""
        @task
        def broken():
            raise KeyError("x")
        @workflow
        async def flow():
            try:
                await broken()
            except TaskFailed as error:
                return [error.type, error.message]
    """)
    project.cases({"expected": {"output": {"output": [{"value": ["KeyError", "'x'"]}]}}})
    assert project.eval().code == 0


def test_a_timed_out_sync_task_is_not_retried_while_its_thread_lives(project):
    project.workflow("""
        events = []
        @task(timeout=0.5, retries=1, backoff=0)
        def slow():
            events.append("start")
            time.sleep(1 if current_task().attempt == 1 else 0)
            events.append("end")
            return events
        @workflow
        async def flow():
            await slow()
    """)
    project.cases({"expected": {"output": {"slow": [{"value": ["start", "end", "start", "end"]}]}}})
    assert project.eval().code == 0
    assert "TIMEOUT" in attempts(project)[-2]["error_json"]


def test_parallel_tasks_keep_to_max_concurrency_and_rows_keep_call_order(project):
    project.workflow("""
        running = peak = 0
        @task
        async def work(n: int):
            global running, peak
            running += 1
            peak = max(peak, running)
            await asyncio.sleep(0.05 - n / 200)
            running -= 1
            return n
        @workflow
        async def flow():
            await asyncio.gather(*map(work, range(6)))
            return peak
    """)
    project.cases({"expected": {"output": {"work": [{"value": n} for n in range(6)], "output": [{"value": 2}]}}})
    assert project.eval("--max-concurrency", 2).code == 0


def test_a_task_inside_a_task_does_not_wait_for_a_slot(project):
    project.workflow("""
        @task
        def inner():
            return 1
        @task
        async def outer():
            return await inner() + 1
        @workflow
        async def flow():
            await outer()
    """)
    project.cases({"expected": {"output": {"inner": [{"value": 1}], "outer": [{"value": 2}]}}})
    assert project.eval("--max-concurrency", 1, "--timeout", 20).code == 0


def test_results_come_back_as_their_return_type(project):
    project.workflow("""
        from datetime import date
        class Order(BaseModel):
            day: date
        @task(name="orders")
        def look_up() -> Order:
            return Order(day=date(2024, 1, 2))
        @workflow
        async def flow():
            return (await look_up()).day.year
    """)
    project.cases({"expected": {"output": {"orders": [{"day": "2024-01-02"}], "output": [{"value": 2024}]}}})
    assert project.eval().code == 0


def test_workflow_ids_prompt_files_sibling_modules_and_dotenv(project, monkeypatch):
    project.write(".smithers/workflows/greet/prompt.md", "\ufeffHello {{ who }}")
    project.write(".smithers/workflows/greet/helper.py", "import os\nWHO = os.environ['A'] + os.environ['B']")
    project.workflow(
        """
        import helper
        say = Task("say", agent=FunctionAgent(str.upper), prompt=Path("prompt.md"))
        @workflow
        async def greet():
            await say(who=helper.WHO)
        """,
        ".smithers/workflows/greet/workflow.py",
    )
    project.write(".env", "A=file\nB=file\n")
    monkeypatch.setenv("B", "real")
    project.cases({"expected": {"output": {"say": [{"text": "HELLO FILEREAL"}]}}})
    monkeypatch.chdir("evals")
    assert project.cli("eval", "greet", "-c", "smoke.jsonl").code == 0


def test_a_missing_template_variable_fails_without_a_call(project, provider):
    project.workflow(TRIAGE.replace("{{ ticket }}", "{{ tiket }}"))
    project.cases({"input": {"ticket": "x"}})
    assert "'tiket' is undefined" in project.eval().only["error"]["message"]
    assert not provider.requests


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("raise RuntimeError('boom')", "flow.py:5: the workflow does not load: RuntimeError: boom"),
        ("def f(:", "flow.py:5: the workflow does not load: SyntaxError"),
        ("import not_installed", "install smithers-tui in your project's own environment"),
        ("sys.exit(0)", "SystemExit"),
        ("os._exit(3)", "exited with code 3"),
        ("x = 1", "has no workflow"),
        ("@workflow\ndef f(): pass", "needs an async function"),
        ("@workflow\nasync def a(): pass\n@workflow\nasync def b(): pass", "Pick one, as in flow.py:a"),
        ("Task('t', agent=Agent('m'), prompt='{{ x')", "flow.py:5: the prompt is not a valid template"),
        ("Task('t', agent=Agent('m'), prompt=Path('gone.md'))", "Cannot read the prompt gone.md"),
        ("Path('e.md').touch()\nTask('t', agent=Agent('m'), prompt=Path('e.md'))", "e.md: the prompt is empty"),
        ("Task('t', agent=Agent(), prompt='x')\n@workflow\nasync def a(): pass", "An Agent has no model"),
    ],
)
def test_a_workflow_that_does_not_load_is_invalid_input(project, source, message):
    project.workflow(source)
    project.cases({})
    result = project.eval()
    assert (result.code, result.json["code"]) == (4, "INVALID_INPUT")
    assert message in result.json["message"]
    assert "Traceback" not in result.err
    assert not (project.root / ".smithers").exists()


async def test_run_suite_from_python(project, provider):
    project.workflow(TRIAGE)
    project.cases({"id": "a", "input": {"ticket": "x"}}, {"id": "b", "input": {"ticket": "down"}})
    provider.answer = lambda request: Response(status=401) if "down" in request.prompt else {"category": "bug"}
    result = await run_suite("flow.py", cases="evals/smoke.jsonl", concurrency=2)
    assert (result.passed, result.summary.passed, result.summary.inconclusive) == (False, 1, 1)
    assert [(case.case_id, case.passed) for case in result.results()] == [("a", True), ("b", False)]
    assert result.report_path.is_file()
    with pytest.raises(InvalidInput, match='Did you mean "concurrency"'):
        await run_suite("flow.py", cases="evals/smoke.jsonl", concurency=2)


def test_a_retry_repeats_no_side_effect_however_deep_and_skips_none_that_was_meant(project):
    project.workflow("""
        @task(side_effect=True)
        def pay(amount):
            with open("paid", "a") as file: file.write(amount)
        @task
        async def middle():
            await pay("a")
            await pay("a")
        @task(retries=2, backoff=0)
        async def outer():
            await middle()
            if current_task().attempt < 3: raise ValueError
            await pay("b")
        @workflow
        async def flow():
            await outer()
            await middle()
    """)
    project.cases({})
    assert (project.eval("--allow-side-effects").code, project.read("paid")) == (0, "aabaa")


def test_an_error_that_ends_many_cases_is_printed_once(project):
    project.workflow("@workflow\nasync def flow(): raise ValueError('no way')")
    project.cases({}, {}, {})
    printed = project.cli("eval", "flow.py", "--cases", "evals/smoke.jsonl").out
    assert (printed.count("ValueError: no way"), printed.count("ValueError, as above")) == (1, 2)
