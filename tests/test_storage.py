"""Trouble with the disk or the store is one clear message, and loses nothing."""

import asyncio
import json
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
import small_disk
from conftest import Exited
from tui_support import tui

from smithers_tui import SmithersError, run_suite
from smithers_tui.engine.store import schema
from smithers_tui.engine.store.database import Store, store_path

UNSHARE = ["unshare", "--map-root-user", "--mount"]
EVAL = ("eval", "flow.py", "--cases", "evals/smoke.jsonl")
FLOW = """
@task
def pad(n: int, size: int):
    with open(os.environ["CALLS"], "a") as calls:
        print(n, file=calls)
    return "x" * size
@workflow
async def flow(n: int = 0, size: int = 1):
    await pad(n, size)
"""


@pytest.fixture(autouse=True)
def calls(project, tmp_path, monkeypatch):
    """The inputs that the task was called with, which are kept off the project's disk."""
    project.workflow(FLOW)
    project.cases({"id": "red", "expected": {"outputContains": {"pad": {"text": "y"}}}})
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    return lambda: (tmp_path / "calls").read_text().split()


class Disk:
    def __init__(self, process):
        self._process = process

    def do(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def cli(self, *arguments):
        return Exited(*self.do("smithers", *arguments))


@pytest.fixture
def disk(project, tmp_path):
    """A copy of the project, on a real file system of a few megabytes."""
    (folder := tmp_path / "disk").mkdir()
    probe = [*UNSHARE, "mount", "-t", "tmpfs", "none", folder]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("no mount namespace can be made here")
    project.cases(*({"input": {"n": n, "size": 100_000}} for n in range(1, 9)), name="large.jsonl")
    project.write("many.jsonl", "{}\n" * 5001)
    command = [*UNSHARE, sys.executable, small_disk.__file__, project.root, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Disk(process)


def assert_explained(result, words):
    assert (result.code, result.err.count("\n"), result.err[:7]) == (5, 1, "Error: "), result.err
    assert words in result.err


def test_a_disk_that_is_full_then_has_room_then_is_read_only(disk, calls):
    disk.do("leave_free", 0)
    assert_explained(disk.cli(*EVAL), "Free some disk space")
    assert_explained(disk.cli("eval", "flow.py", "--cases", "many.jsonl"), "TMPDIR")
    assert_explained(disk.cli("init"), "No space left")

    disk.do("leave_free", 1_200_000)
    large = ("eval", "flow.py", "--cases", "large.jsonl")
    assert_explained(disk.cli(*large), "--resume")
    *stored, cut_short = calls()
    assert stored
    disk.do("leave_free", None)
    assert disk.cli(*large, "--resume").code == 0
    assert [n for n in calls() if n != cut_short] == [n for n in "12345678" if n != cut_short]
    assert disk.cli("init").code == 0
    assert "@workflow" in disk.do("read", ".smithers/workflows/triage.py")

    assert [disk.cli(*command).code for command in (large, EVAL)] == [0, 1]
    disk.do("leave_free", 300_000)
    assert "no room to shrink" in disk.cli("prune", "--keep", "1").out
    disk.do("leave_free", None)

    disk.do("remount", "ro")
    assert_explained(disk.cli(*EVAL), "read-only")
    assert_explained(disk.cli("accept", "red", "--suite", "smoke", "--yes"), "Read-only")
    assert_explained(disk.cli("baseline", "2", "--suite", "large"), "writable")
    assert "0 regressed" in disk.cli("compare", "2", "2", "--suite", "large").out
    assert [disk.cli(*command).code for command in (["ps"], ["prune", "--dry-run"])] == [0, 0]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
def test_a_report_that_found_no_room_costs_no_second_run_and_a_log_costs_nothing(project, calls, caplog):
    assert_explained(project.cli(*EVAL, "--report", "/dev/full"), "--resume writes the report")
    (project.root / "smoke-x.ndjson").symlink_to("/dev/full")
    assert project.eval("--resume", "--report", "r.json").verdicts == {"red": "fail"}
    assert json.loads(project.read("r.json"))["summary"]["failed"] == len(calls()) == 1
    assert project.eval("--log-dir", ".", "--run-label", "x").code == 1
    assert ["The run goes on" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("damage", "words"), [("garbage", "Move its folder"), ("cut", "Move its folder"), ("newer", "Upgrade")]
)
def test_a_store_that_cannot_be_used_is_named_and_left_alone(project, damage, words):
    project.eval()
    path = store_path(project.root)
    if damage == "newer":
        with closing(sqlite3.connect(path)) as store, store:
            store.execute("insert into _sqlite_migrations (migration_set, name) values ('smithers', '999_later')")
    else:
        path.write_bytes(b"not a database" * 100 if damage == "garbage" else path.read_bytes()[:20_480])
    before = path.read_bytes()
    for command in (EVAL, ("up", "flow.py"), ("accept", "red"), ("prune",), ("ps",), ("compare", "1", "1")):
        assert_explained(project.cli(*command), words)
    assert project.eval().json["code"] == "STORAGE_ERROR"
    with pytest.raises(SmithersError, match=words):
        asyncio.run(run_suite("flow.py", cases="evals/smoke.jsonl"))
    assert path.read_bytes() == before


@pytest.mark.parametrize("known", range(1, len(schema.FILES)))
def test_an_older_store_is_upgraded_to_the_schema_of_a_new_one(tmp_path, monkeypatch, known):
    def opened(name):
        with Store(tmp_path / name) as store:
            tables = store.execute("select name, sql from sqlite_master where sql not null order by 1").fetchall()
            return tables, store.execute("select migration_set, name from _sqlite_migrations").fetchall()

    with monkeypatch.context() as older:
        older.setattr(schema, "FILES", schema.FILES[:known])
        assert len(opened("old")[1]) == known
    assert opened("old") == opened("new")


def test_a_store_with_one_damaged_page_is_not_pruned(project):
    project.eval()
    project.eval()
    path = store_path(project.root)
    with closing(sqlite3.connect(path)) as store:
        (page,) = store.execute("select rootpage from sqlite_master where name = 'applied_files'").fetchone()
    data = bytearray(path.read_bytes())
    data[(page - 1) * 4096 : page * 4096] = bytes(4096)
    path.write_bytes(data)
    assert_explained(project.cli("prune", "--keep", "1"), "Move its folder")
    assert path.read_bytes() == data


async def test_eight_evals_and_a_tui_share_a_new_store(project):
    project.cases(*({"input": {"n": n}} for n in range(20)))
    async with tui(workflow="flow.py", cases="evals/smoke.jsonl") as ui:
        evals = [project.spawn(*EVAL, "-j", 4, "--run-label", "same") for _ in range(8)]
        assert await asyncio.to_thread(lambda: [process.wait() for process in evals]) == [0] * 8
        await ui.until("exit 0")
    with closing(sqlite3.connect(store_path(project.root))) as store:
        counts = "select (select count(*) from attempts), count(distinct run_key) from results where verdict = 'pass'"
        assert store.execute(counts).fetchone() == (180, 180)
        assert [*store.execute("select number from suite_runs where state = 'finished' order by 1")] == [
            (number,) for number in range(1, 10)
        ]


def test_an_eval_waits_for_the_write_lock_and_no_case_pays_for_it(project):
    project.eval()
    with closing(sqlite3.connect(store_path(project.root), check_same_thread=False)) as other:
        other.execute("begin immediate")
        threading.Timer(2, other.commit).start()
        assert project.eval("--timeout", 1.5).only["status"] == "finished"
