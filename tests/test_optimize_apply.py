"""`smithers apply`, and running with `--optimization`."""

from codecs import BOM_UTF8

import pytest
from conftest import HEADER
from hypothesis import given
from hypothesis import strategies as st
from optimize_support import artifact_file

from smithers_tui.engine.errors import InvalidInput, StorageError
from smithers_tui.engine.optimize import apply
from smithers_tui.engine.optimize.artifact import read_artifact
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.workflow.info import TaskInfo

OLD, NEW = "Say {{ x }}\n", 'Say "é" \\ {{ x }}\nkindly\n'
TAIL = "\n@workflow\nasync def flow():\n    await a(x=1)\n"


def flow(project, tasks):
    return project.write("flow.py", (HEADER + "echo = FunctionAgent(str)\n" + tasks + TAIL).encode())


@pytest.fixture
def two(project):
    """One prompt in a literal and one in a file."""
    flow(project, f'a = Task("a", agent=echo, prompt={OLD!r})  # é\nb = Task("b", agent=echo, prompt=Path("b.md"))')
    project.write("b.md", b"\xef\xbb\xbfSay {{ x }}\r\n")
    project.cases({"expected": {"outputContains": {"a": {"text": {"$contains": "kindly"}}}}})
    artifact_file(project, {"a": NEW, "b": NEW}, {"a": OLD, "b": OLD})
    return lambda: [(project.root / name).read_bytes() for name in ("flow.py", "b.md")]


def test_it_shows_the_edit_asks_changes_no_other_byte_and_undoes(project, two):
    before, asked = two(), project.cli("apply", "art.json")
    assert (asked.code, two()) == (1, before) and "+ kindly" in asked.out and "KEPT, UNCONFIRMED" in asked.out
    assert project.cli("apply", "art.json", "-y", "--format", "json").json["apply"]["files"] == ["b.md", "flow.py"]
    assert two() == [
        before[0].replace(repr(OLD).encode(), repr(NEW).encode()),
        b"\xef\xbb\xbf" + NEW.replace("\n", "\r\n").encode(),
    ]
    assert project.eval().code == project.eval("--optimization", "art.json").code == 0
    assert "already applied" in project.cli("apply", "art.json", "-y").out
    assert (project.cli("apply", "art.json", "--undo", "-y").code, two()) == (0, before)
    assert "nothing to undo" in project.cli("apply", "art.json", "--undo", "-y").out


def test_undo_keeps_later_edits_and_refuses_to_lose_one_to_the_prompt(project, two):
    before = two()
    project.cli("apply", "art.json", "-y")
    project.write("flow.py", two()[0] + b"# later\n")
    patched = two()
    project.write("b.md", "Mine {{ x }}")
    assert (project.cli("apply", "art.json", "--undo", "-y").code, two()[0]) == (4, patched[0])
    project.write("b.md", patched[1])
    project.cli("apply", "art.json", "--undo", "-y")
    assert two() == [before[0] + b"# later\n", before[1]]


def test_a_key_in_the_source_is_neither_shown_nor_stored_and_undo_still_works(project, two):
    project.write(".env", "SHOP_KEY=shop-9z8y7x6w")
    project.write("flow.py", two()[0].replace(b"# \xc3\xa9", b"# shop-9z8y7x6w"))
    before, done = two(), project.cli("apply", "art.json", "-y")
    assert done.code == 0 and "[redacted SHOP_KEY]" in done.out and b"9z8y7x" not in project.stored_bytes()
    assert (project.cli("apply", "art.json", "--undo", "-y").code, two()) == (0, before)


TEXTS = st.text(st.sampled_from("ab \n\t\\\"'#é\x0c\u2028😀")).map("{}{{{{ x }}}}\n".format) | st.just("{{ x }}")


@given(TEXTS, TEXTS, st.sampled_from(["\n", "\r\n"]), st.sampled_from([b"", BOM_UTF8]))
def test_a_prompt_file_keeps_its_line_ends_and_its_mark_through_any_edit_and_back(old, new, newline, mark):
    def edited(source, text):
        task = TaskInfo("t", "t", 0, "p.md", 1, in_own_file=True)
        place, data = apply._replacement(task, text, {"p.md": source}, None)
        return source[: place.start] + data + source[place.end :]

    before, after = (mark + f"\n{text}".replace("\n", newline).encode() for text in (old, new))
    assert edited(before, f"\n{new}") == edited(before, f"\r\n{new}") == after
    assert edited(after, f"\n{old}") == before


def test_a_prompt_that_has_changed_stops_every_patch(project, two):
    project.write("b.md", "Now say {{ x }}")
    before, done, run = two(), project.cli("apply", "art.json", "-y"), project.eval("--optimization", "art.json")
    assert (done.code, run.code, two()) == (4, 4, before) and '"b" has changed since' in done.err


@pytest.mark.parametrize(
    ("patches", "said"),
    [({"c": NEW}, 'no agent task "c"'), ({"a": "Say it"}, "drops {{ x }}"), ({"a": "{{ x | nope }}"}, "not a valid")],
)
def test_eval_refuses_a_patch_that_does_not_fit(project, two, patches, said):
    done = project.eval("--optimization", artifact_file(project, patches, {}))
    assert done.code == 4 and said in done.err


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"schemaVersion": 2, "promptPatches": {}}', '{"promptPatches": 1}'])
def test_what_is_no_artifact_gets_one_error(project, text):
    done = project.cli("apply", project.write("art.json", text))
    assert done.code == 4 and "art.json is not an artifact" in done.err


@pytest.mark.parametrize(
    ("tasks", "said"),
    [
        ('a = Task("a", agent=echo, prompt="Say " + "{{ x }}\\n")', "built at run time"),
        ('a = Task("a", agent=echo, prompt=Path("p.md").read_text())', "built at run time"),
        (f'P = {OLD!r}\na = Task("a", agent=echo, prompt=P)\nb = Task("b", agent=echo, prompt=P)', "other code uses"),
        ('a, b = (Task(name, agent=echo, prompt=Path("p.md")) for name in "ab")', '"b" uses too'),
        (f'a, b = (Task(name, agent=echo, prompt={OLD!r}) for name in "ab")', "Every file is as it was"),
    ],
    ids=range(5),
)
def test_a_prompt_that_cannot_be_edited_alone_points_to_optimization(project, tasks, said):
    before = flow(project, tasks).read_bytes(), project.write("p.md", OLD).read_bytes()
    done = project.cli("apply", artifact_file(project, {"a": NEW}, {"a": OLD}), "-y")
    assert done.code == 4 and said in done.err and "--optimization" in done.err
    assert (project.read("flow.py").encode(), project.read("p.md").encode()) == before


def test_a_constant_in_another_module_is_edited_there_with_no_model_set_up(project):
    flow(project, 'import prompts\na = Task(\n    "a",\n    agent=Agent(),\n    prompt=prompts.SAY,\n)')
    project.write("prompts.py", 'SAY: str = """\\\nSay {{ x }}\n"""\n')
    assert project.cli("apply", artifact_file(project, {"a": NEW}, {"a": OLD}), "-y").code == 0
    assert project.read("prompts.py") == 'SAY: str = """\\\nSay "é" \\\\ {{ x }}\nkindly\n"""\n'


def test_a_write_that_fails_or_comes_too_late_leaves_every_file_as_it_was(project, two, monkeypatch):
    home, before, write = Project(project.root), two(), apply._write

    def full_disk(path, data):
        if path.name == "flow.py":
            raise StorageError("The disk is full.")
        write(path, data)

    with Supervisor() as supervisor:
        edit = apply.plan_apply(home, read_artifact(project.root / "art.json", ""), "", supervisor)
        monkeypatch.setattr(apply, "_write", full_disk)
        with pytest.raises(StorageError):
            apply.carry_out(home, edit, supervisor)
        assert two() == before
        project.write("flow.py", before[0] + b"# meanwhile\n")
        with pytest.raises(InvalidInput, match="changed since the edit was shown"):
            apply.carry_out(home, edit, supervisor)
    assert two()[1] == before[1]
