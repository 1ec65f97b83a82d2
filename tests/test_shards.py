import json

import pytest
from tui_support import tui

from smithers_tui.engine.suite.shards import shard_of

FLOW = """
echo = Task("echo", agent=Agent(), prompt="Say {{ word }}")

@workflow
async def flow(word: str):
    if word == "outage":
        raise HarnessFault("down")
    await echo(word=word)
    return {"word": word}
"""


def case(name, word="fine"):
    return {"id": name, "input": {"word": word}, "expected": {"outputContains": {"output": [{"word": "fine"}]}}}


CASES = [case(name) for name in ["zebra", "yak", "7", "mole", "ant", "返金", "newt", "bee"]]


@pytest.fixture(autouse=True)
def suite(project, provider):
    provider.script(*["ok"] * 100)
    project.workflow(FLOW)
    project.cases(*CASES)


def shards(project, count, *flags):
    for index in range(1, count + 1):
        project.eval("--shard", f"{index}/{count}", "-r", f"{index}.json", *flags)
    return [f"{index}.json" for index in range(1, count + 1)]


def merge(project, *files):
    return project.cli("merge", *files, "--report", "all.json", "--format", "json")


def test_a_case_keeps_its_shard_in_every_release_and_shards_are_even():
    assert [shard_of(name, 4) for name in ("zebra", "yak", "7", "返金")] == [3, 1, 4, 3]
    found = [shard_of(f"case-{number}", 4) for number in range(4000)]
    assert all(900 < found.count(index) < 1100 for index in (1, 2, 3, 4))


def test_merged_shards_are_the_report_of_one_whole_run(project):
    project.cases(*CASES, case("red", "wrong"), case("unsure", "outage"))
    whole = project.eval("-r", "whole.json")
    merged = merge(project, *reversed(shards(project, 3)), "--junit", "all.xml")
    assert merged.code == whole.code == 1
    assert list(merged.verdicts.items()) == list(whole.verdicts.items())
    assert json.loads(project.read("all.json")) == merged.report
    for key in ("calls", "tokens", "costUsd", "spending", "partial", "models", "prompts"):
        assert merged.report[key] == whole.report[key]
    assert {**merged.report["summary"], "durationMs": 0} == {**whole.report["summary"], "durationMs": 0}
    assert project.read("all.xml").count("<testcase") == 10
    assert project.cli("compare", "whole.json", "all.json", "--fail-on-regression").code == 0
    assert project.eval("--baseline", "all.json").json["baseline"]["knownFailing"] == ["red"]
    shown = project.cli("merge", "1.json", "2.json", "3.json", "-r", "all.json").out
    assert "red" in shown and "Report: all.json" in shown


async def test_the_tui_opens_a_merged_report(project):
    assert merge(project, *shards(project, 2)).code == 0
    async with tui(workflow="all.json") as ui:
        await ui.until("zebra")
        assert [row.case_id for row in ui.app.bench.view.rows] == [case["id"] for case in CASES]


def test_an_empty_shard_passes_and_merges(project):
    project.cases(case("unsure", "outage"))
    empty = project.eval("--shard", f"{3 - shard_of('unsure', 2)}/2")
    assert (empty.code, empty.report["results"], empty.report["partial"]) == (0, [], True)
    assert empty.report["reportPath"] == ".smithers/evals/smoke.partial.json"
    assert project.cli("eval", "flow.py", "--shard", f"{3 - shard_of('unsure', 2)}/2").code == 0
    assert merge(project, *shards(project, 2)).code == 5


def test_shards_split_a_selection_and_agree_on_a_judge_that_only_one_needs(project, provider):
    project.cases({**case("zebra"), "judge": {"instructions": "Fine?"}}, *CASES[1:])
    merged = merge(project, *shards(project, 3, "--max-cases", "4"))
    assert list(merged.results) == ["zebra", "yak", "7", "mole"]
    assert merged.report["partial"] and merged.report["judge"]


def test_a_resumed_shard_still_merges(project):
    project.workflow(FLOW.replace('word == "outage"', 'Path("outage").exists()'))
    project.write("outage", "")
    assert merge(project, *shards(project, 2)).code == 5
    (project.root / "outage").unlink()
    assert project.eval("--resume").code == 0
    project.eval("--shard", "1/2", "-r", "1.json")
    assert merge(project, "1.json", "2.json").code == 0


@pytest.mark.parametrize(
    ("change", "flags", "said"),
    [
        (lambda project: None, ["--suite", "other"], "another suite"),
        (lambda project: None, ["--agent-model", "openai/other"], "other models"),
        (lambda project: None, ["--shard", "2/3"], "another number of shards"),
        (lambda project: None, ["--no-include-output"], "other settings"),
        (lambda project: None, ["--shard", "1/2"], "both are shard 1/2"),
        (lambda project: project.cases(*CASES[:-1], case("bee", "edited")), [], "other cases"),
        (lambda project: project.workflow(FLOW.replace("Say", "Shout")), [], "other prompts"),
        (lambda project: project.workflow(FLOW.replace("down", "out")), [], "other workflow code"),
    ],
)
def test_shards_of_different_runs_are_refused(project, change, flags, said):
    project.eval("--shard", "1/2", "-r", "1.json")
    change(project)
    project.eval("--shard", "2/2", "-r", "2.json", *flags)
    merged = merge(project, "1.json", "2.json")
    assert (merged.code, said in merged.err) == (4, True), merged.err
    assert not (project.root / "all.json").exists()


def test_missing_foreign_and_damaged_files_are_refused(project):
    files = shards(project, 3)
    project.eval("-r", "whole.json")
    report = json.loads(project.read("1.json"))
    project.write("cut.json", json.dumps({**report, "results": report["results"][1:]}))
    project.write("judged.json", json.dumps({**report, "judge": "openai/other"}))
    for given, said in [
        (["1.json"], "missing: 2/3, 3/3"),
        ([*files, "whole.json"], "whole.json is not the report of a shard"),
        (["cut.json", *files[1:]], "cut.json is damaged"),
        (["judged.json", *files[1:]], "another judge"),
        (["flow.py"], "not valid JSON"),
        (["nothing.json"], "nothing.json"),
    ]:
        merged = merge(project, *given)
        assert (merged.code, said in merged.err) == (4, True), merged.err
    assert "is an input" in project.cli("merge", *files, "-r", "1.json").err
    assert "--force" in project.cli("merge", *files, "-r", "flow.py").err


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "1/0", "a/b", "1/2/3", "1/99999"])
def test_a_malformed_shard_is_refused(project, shard):
    done = project.eval("--shard", shard)
    assert (done.code, "--shard should be I/N" in done.err) == (4, True)
