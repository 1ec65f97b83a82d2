"""A round does only what its edit affects, and leaves the verdicts that a fresh run would."""

import json
import os
import queue
import random
import shutil
import signal
import threading
from contextlib import contextmanager

import pytest
from provider import Response

from smithers_tui.engine.files import file_digest
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.store import results, suite_runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.events import CaseStarted
from smithers_tui.engine.triage.changes import Changes
from smithers_tui.engine.triage.watch import Broken, Idle, Paused, Round, Watch

FLOW = """
import helper

class Label(BaseModel):
    label: str

first = Task("first", agent=Agent(temperature=0), output=Label, prompt="first {{ text }}")
second = Task("second", agent=Agent(), prompt=Path("second.md"))
third = Task("third", agent=Agent(), prompt=Path("third.md"))

@task
def polish(text):
    import late
    with open("computed.log", "a") as log:
        log.write("x")
    return text + helper.MARK + late.MARK + Path("data.txt").read_text() + os.environ.get("MARK", "")

@workflow
async def flow(text):
    label = await first(text=text)
    await third(text=await polish(await second(text=label.label)))
"""


def case(name, wanted="third", **more):
    return {
        "id": name,
        "input": {"text": name},
        "expected": {"outputContains": {"third": {"text": {"$contains": wanted}}}},
        **more,
    }


def answer(request):
    if "Rubric" in request.text:
        return {"score": 0.9 if len(request.text) % 3 else 0.5}
    return {"label": request.prompt} if request.prompt.startswith("first") else request.prompt


class Watching:
    def __init__(self, project, provider):
        self.project, self.provider = project, provider
        self.notices, self.started = queue.Queue(), []

    def hear(self, events):
        self.started += [event.position for event in events if isinstance(event, CaseStarted)]

    def next(self):
        return self.notices.get(timeout=60)

    def after(self, edit):
        """The notice that an edit leads to, and the prompts that were sent meanwhile."""
        self.provider.requests.clear()
        self.started.clear()
        edit()
        notice = self.next()
        self.prompts = ["judge" if "Rubric" in request.text else request.prompt for request in self.provider.requests]
        return notice

    def save(self, name, old, new):
        """As vim and most IDEs save: write another file, and move it into place."""
        assert old in self.project.read(name)
        return self.after(
            lambda: self.project.write(".saving", self.project.read(name).replace(old, new).encode()).replace(
                self.project.root / name
            )
        )

    def rows(self, round):
        with Store(self.project.root) as store:
            return {row.case_id: row for row in results.rows(store, round.run.id)}


@pytest.fixture
def suite(project, provider):
    project.workflow(FLOW)
    for name, text in {
        "second.md": "second {{ text }}",
        "third.md": "third {{ text }}",
        "helper.py": "MARK = 'h1'",
        "late.py": "MARK = 'l1'",
        "data.txt": "d1",
        ".env": "MARK=e1",
        "smithers.toml": 'watch = ["*.txt"]',
    }.items():
        project.write(name, text)
    project.cases(case("a"), case("b", "nope"), case("c", judge={"instructions": "Be kind.", "threshold": 0.1}))
    provider.answer = answer
    return project


@contextmanager
def watching(project, provider, start=None, poll=False, **flags):
    driver = Watching(project, provider)
    flags = {"workflow": "flow.py", "cases": "evals/smoke.jsonl", **flags}
    with (
        Supervisor() as supervisor,
        Watch(
            Project(project.root), flags, supervisor, driver.hear, driver.notices.put, start=start, poll=poll
        ) as watch,
    ):
        thread = threading.Thread(target=watch.run)
        thread.start()
        try:
            driver.first = driver.next()
            yield driver
        finally:
            watch.close()
            thread.join()


def test_edits_to_cases_cost_only_what_they_must(suite, provider):
    with watching(suite, provider) as watch:
        fixed = watch.save("evals/smoke.jsonl", "nope", "second")
        assert (watch.prompts, fixed.fixed, fixed.run.cause) == ([], ["b"], "evals/smoke.jsonl changed")
        assert all(row.reused for row in watch.rows(fixed).values())
        assert watch.save("evals/smoke.jsonl", "0.1", "1").broke == ["c"]
        assert watch.prompts == []
        watch.save("evals/smoke.jsonl", "Be kind.", "Be very kind.")
        assert watch.prompts == ["judge"]
        changed = watch.save("evals/smoke.jsonl", '"text": "a"', '"text": "z"')
        assert (len(watch.prompts), watch.prompts[0]) == (3, "first z")
        assert not watch.rows(changed)["a"].reused
    assert suite.read("computed.log") == "xxxx"


def test_editing_the_last_prompt_costs_one_call_a_case_with_failures_first(suite, provider):
    with watching(suite, provider) as watch:
        watch.save("third.md", "third", "third nope")
        assert [prompt.split()[0] for prompt in watch.prompts] == ["third", "third", "third", "judge"]
        assert watch.started == [1, 0, 2]
    assert suite.read("computed.log") == "xxx"


@pytest.mark.parametrize(
    ("name", "old", "new", "again"),
    [
        ("helper.py", "h1", "h2", {"third"}),
        ("late.py", "l1", "l2", {"third"}),
        ("data.txt", "d1", "d2", {"third"}),
        (".env", "e1", "e2", {"third"}),
        ("flow.py", "temperature=0", "temperature=1", {"first"}),
        ("flow.py", "label: str", "label: str | int", {"first"}),
        (
            "flow.py",
            'agent=Agent(), prompt=Path("second',
            "agent=Agent(instructions='x'), prompt=Path(\"second",
            {"second"},
        ),
        ("flow.py", "import helper", "import helper  # a comment", set()),
        ("smithers.toml", "]", ']\n[defaults]\nagent_model = "openai/other"', {"first", "second", "third"}),
    ],
)
def test_what_an_edit_affects_is_computed_again(suite, provider, name, old, new, again):
    with watching(suite, provider, case="a") as watch:
        assert isinstance(watch.save(name, old, new), Round)
        assert {prompt.split()[0] for prompt in watch.prompts} == again
    assert suite.read("computed.log") == "xx"


def test_a_fault_is_never_reused(suite, provider):
    provider.answer = lambda request: Response(status=401) if request.prompt.startswith("third") else answer(request)
    with watching(suite, provider, case="a") as watch:
        assert watch.first.run.tally.inconclusive == 1
        provider.answer = answer
        assert watch.save("evals/smoke.jsonl", "nope", "other").run.tally.passed == 1
        assert len(watch.prompts) == 1


def test_repeats_never_reuse(suite, provider):
    with watching(suite, provider, case="a", repeat=3) as watch:
        watch.save("third.md", "third", "third!")
        assert len(watch.prompts) == 9


@pytest.mark.parametrize("poll", [False, True])
def test_a_broken_save_shows_its_error_and_the_watch_lives(suite, provider, poll):
    with watching(suite, provider, poll=poll, report="report.json") as watch:
        assert watch.save("helper.py", "'h1'", "'h1") == Broken(
            "helper.py:1: the workflow does not load: SyntaxError: unterminated string literal (detected at line 1)"
        )
        assert watch.save("helper.py", "'h1", "'nope'").fixed == ["b"]
        assert "smoke.jsonl:1" in watch.save("evals/smoke.jsonl", '{"id": "a"', '{"id" "a"').message
        assert isinstance(watch.save("evals/smoke.jsonl", '{"id" "a"', '{"id": "a"'), Round)
        # Neither our report, nor a save that changes nothing, starts a round: the next notice is the next edit's.
        os.utime(suite.root / "flow.py")
        assert watch.save("third.md", "third", "third?").run.cause == "third.md changed"


def test_every_way_of_saving_is_noticed(project):
    path, heard = project.write("prompts/a.md", "0"), []

    def keeping_size_and_time(text):
        before = path.stat()
        path.write_text(text)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def after_a_backup(text):
        path.rename(path.with_name("a.md~"))
        path.write_text(text)

    def as_a_checkout(text):
        shutil.rmtree(path.parent)
        project.write("prompts/a.md", text)

    def as_a_link(text):
        path.unlink()
        path.symlink_to(project.write("elsewhere/b.md", text))

    changes = Changes(lambda paths: heard.append((paths, file_digest(path))), list)
    changes.follow({str(path): file_digest(path)})
    try:
        saves = (path.write_text, keeping_size_and_time, after_a_backup, as_a_checkout, as_a_link, path.write_text)
        for number, save in enumerate(saves, 1):
            save(str(number))
            project.wait_for(lambda: ({str(path)}, file_digest(path)) in heard)
    finally:
        changes.close()


def test_what_was_pruned_under_a_watch_is_computed_again(suite, provider):
    with watching(suite, provider) as watch:
        line = json.dumps(case("a"))
        watch.save("evals/smoke.jsonl", line, " ")
        watch.save("third.md", "third", "third!")
        watch.save("third.md", "third!", "third?")
        with Store(suite.root) as store, store.writing():
            store.execute("update suite_runs set kind = 'watch'")
        assert 1 in suite.cli("prune", "--keep", "1", "--format", "json").json["pruned"]["suiteRuns"]["smoke"]
        assert watch.rows(watch.save("evals/smoke.jsonl", " \n", f"{line}\n"))["a"].verdict == "pass"
        assert len(watch.prompts) == 3


def test_creating_a_missing_module_mends_a_broken_watch(suite, provider):
    with watching(suite, provider) as watch:
        assert isinstance(watch.save("flow.py", "import helper", "import helper, fresh"), Broken)
        assert isinstance(watch.after(lambda: suite.write("fresh.py", "")), Round)


def test_a_save_supersedes_a_round_and_its_paid_replies_are_kept(suite, provider):
    with watching(suite, provider, case="a") as watch:
        provider.answer = lambda request: provider.hang() if "slow" in request.prompt else answer(request)
        provider.requests.clear()
        suite.write(".saving", "second! {{ text }}").replace(suite.root / "second.md")
        watch.next()
        suite.write(".saving", "third slow {{ text }}").replace(suite.root / "third.md")
        suite.wait_for(lambda: "slow" in provider.requests[-1].prompt)
        assert watch.save("third.md", "slow", "quick").run.tally.passed == 1
        assert len(watch.prompts) == 1


def test_watching_a_stored_run_makes_no_call_until_something_has_changed(suite, provider):
    suite.eval()
    with Store(suite.root) as store:
        (start,) = suite_runs.history(store, "smoke")
    provider.requests.clear()
    with watching(suite, provider, start=start) as watch:
        assert (watch.first, provider.requests) == (Idle(), [])
    suite.write("third.md", "third nope {{ text }}")
    with watching(suite, provider, start=start) as watch:
        assert watch.first.fixed == ["b"]


def test_watching_pauses_at_its_cost_limit(suite, provider):
    suite.write("smithers.toml", '[prices]\n"openai/test" = { input = 100000, output = 0 }')
    with watching(suite, provider) as watch:
        assert (watch.first, len(provider.requests)) == (Paused(5), 5)
    with Store(suite.root) as store:
        assert suite_runs.history(store, "smoke")[0].tally == (3, 1, 0, 0)


def test_eval_watch_prints_a_line_a_round_and_ends_on_ctrl_c(suite):
    process = suite.spawn("eval", "flow.py", "-c", "evals/smoke.jsonl", "--watch", "--format", "jsonl")
    assert json.loads(process.stdout.readline())["eval"]["summary"]["passed"] == 2
    suite.cases(case("a"))
    assert json.loads(process.stdout.readline())["eval"]["results"][0]["reused"]
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_edits_leaves_the_verdicts_of_a_fresh_run(suite, provider, seed):
    rng = random.Random(seed)
    words = ["h1", "h2", "l1", "l2", "d1", "d2", "e1", "e2", "up", "down"]

    def cases():
        made = []
        for name in rng.sample("abcde", rng.randint(2, 4)):
            judge = rng.choice(
                [None, {"instructions": rng.choice(["Kind.", "Brief."]), "threshold": rng.choice([0.4, 0.8])}]
            )
            made.append({**case(name, rng.choice(words), judge=judge), "input": {"text": rng.choice([name, "up"])}})
        return "".join(json.dumps(item) + "\n" for item in made)

    edits = {
        "evals/smoke.jsonl": cases,
        "second.md": lambda: rng.choice(["up", "down", "{{ broken"]) + " {{ text }}",
        "third.md": lambda: rng.choice(["up", "down", "third"]) + " {{ text }}",
        "helper.py": lambda: f"MARK = 'h{rng.randint(1, 2)}'",
        "late.py": lambda: rng.choice(["MARK = 'l1'", "MARK = 'l2'", "MARK = 1 / 0"]),
        "data.txt": lambda: f"d{rng.randint(1, 2)}",
        ".env": lambda: f"MARK=e{rng.randint(1, 2)}",
    }
    with watching(suite, provider) as watch:
        for name in rng.choices([*edits, "evals/smoke.jsonl", "evals/smoke.jsonl"], k=16):
            if (text := edits[name]()) == suite.read(name):
                continue
            notice, fresh = watch.save(name, suite.read(name), text), suite.eval("--suite", "fresh")
            if isinstance(notice, Broken):
                assert fresh.code == 4
                watch.save(name, text, "up {{ text }}")
            else:
                assert {case: row.verdict for case, row in watch.rows(notice).items()} == fresh.verdicts
