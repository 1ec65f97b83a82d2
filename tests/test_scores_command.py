"""Aggregates, `smithers scores`, and marks on the judge."""

import random
import statistics
from collections import defaultdict

import pytest
from scoring_support import put_scores, scores

from smithers_tui.engine.scoring.aggregates import DAY, HOUR
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.workflow.records import now_ms
from smithers_tui.scorers import aggregate_scores

MONDAY = 1_767_571_200_000


def test_an_aggregate_has_the_values_of_smithers(project):
    put_scores(project, [{"score": score} for score in (0.1, 0.2, 0.6, 1)])
    (found,) = project.cli("scores", "--aggregate", "--format", "json").json["scores"]
    expected = {"count": 4, "mean": 0.475, "min": 0.1, "max": 1, "p50": 0.4, "stddev": 0.3561951712193752}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-15)
    assert (found["scorerId"], found["scorerName"]) == ("a", "A")


@pytest.mark.parametrize("by", [(), ("node",), ("workflow", "day"), ("node", "workflow", "week"), ("hour",)])
def test_any_grouping_agrees_with_the_standard_library(project, by):
    pick, groups = random.Random(6), defaultdict(lambda: defaultdict(list))
    rows = [
        {
            "scorer_id": pick.choice("ab"),
            "node_id": pick.choice(["draft", "decide"]),
            "workflow": pick.choice(["x.py", "y.py"]),
            "sample_rate": pick.choice([1, 0.1]),
            "scored_at_ms": MONDAY + pick.randrange(10) * DAY + pick.choice([-1, 0, HOUR]),
            **pick.choice(
                [{"score": pick.random()}] * 4 + [{"score": 1, "standing": "skipped"}, {"code": "X", "reason": ""}]
            ),
        }
        for _ in range(400)
    ]
    put_scores(project, rows)
    size = next((size for name, size in (("hour", HOUR), ("day", DAY), ("week", 7 * DAY)) if name in by), None)
    for row in rows:
        start = size and MONDAY + (row["scored_at_ms"] - MONDAY) // size * size
        key = (
            row["scorer_id"],
            row["node_id"] if "node" in by else None,
            row["workflow"] if "workflow" in by else None,
        )
        groups[*key, start]["errors" if "code" in row else row.get("standing", "counted")].append(row.get("score"))
    found = {(one.scorer_id, one.node, one.workflow, one.start_ms): one for one in aggregate_scores(by=by)}
    assert list(found) == sorted(groups)
    for key, group in groups.items():
        one, values = found[key], group["counted"]
        assert (one.count, one.errors, one.skipped) == (len(values), len(group["errors"]), len(group["skipped"]))
        figures = (statistics.fmean, min, max, statistics.median, statistics.pstdev)
        expected = [figure(values) if values else None for figure in figures]
        assert [one.mean, one.min, one.max, one.p50, one.stddev] == pytest.approx(expected)
        assert one.histogram == tuple(sum(int(value * 10) == tenth for value in values) for tenth in range(10))


@pytest.fixture
def history(project):
    toxic = {"scorer_id": "toxicity", "lower_is_better": 1, "sample_rate": 0.1, "scored_at_ms": now_ms()}
    rows = [
        {"score": 0.999, "run_id": "old", "workflow": ".smithers/workflows/desk/workflow.py", "node_id": "decide"},
        {"score": 0.5, "run_id": "new", "reason": "[/x] \x1b[2J\nsecond line", "scored_at_ms": now_ms()},
        {**toxic, "run_id": "new", "code": "TIMEOUT", "reason": "Too slow."},
    ]
    put_scores(project, rows)
    return project


def test_the_table_gives_every_mean_its_count_sampling_and_errors(history):
    assert history.cli("scores", "--by", "node").out == (
        "SCORER      NODE    COUNT  MEAN   MIN   P50   MAX  STDDEV  SAMPLING  ERRORS  SKIPPED\n"
        "a           decide      1  0.99  0.99  0.99  0.99    0.00       all       0        0\n"
        "a           draft       1  0.50  0.50  0.50  0.50    0.00       all       0        0\n"
        "toxicity ↓  draft       0     –     –     –     –       –       10%       1        0\n"
        "↓ lower is better\n"
    )


def test_one_run_is_shown_literally_and_by_default_it_is_the_last(history):
    assert history.cli("scores").out == (
        "new\n\ndraft\n"
        "0.50   a  A\n       [/x] ␛[2J\n       second line\n"
        "ERROR  toxicity  TIMEOUT · lower is better · 10% sampled\n       Too slow.\n"
    )
    document = history.cli("scores", "new", "--format", "json").json
    expected = {"node": "draft", "scorer": "a", "score": 0.5, "reason": "[/x] \x1b[2J\nsecond line", "source": "live"}
    assert expected.items() <= document["scores"][0].items() and len(document["scores"]) == 1
    assert [error["code"] for error in document["errors"]] == ["TIMEOUT"]
    assert history.cli("scores", "new", "--node", "decide", "--format", "json").json["scores"] == []


@pytest.mark.parametrize(
    ("flags", "mean"),
    [(["old"], 0.999), (["--since", "1h"], 0.5), (["--workflow", "desk"], 0.999), (["--workflow", "./flow.py"], 0.5)],
)
def test_filters(history, flags, mean):
    (found,) = history.cli("scores", "--aggregate", "--scorer", "A", "--format", "json", *flags).json["scores"]
    assert (found["count"], found["mean"]) == (1, mean)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["nope"], 'no run "nope"'),
        (["\udcff"], "no run"),
        (["--scorer", "toxicty"], 'Did you mean "toxicity"?'),
        (["--node", "' or 1 --"], "no score has the node"),
        (["--by", "month"], "--by takes node"),
        (["--by", "day,week"], "only one of"),
        (["--since", "yesterday"], "--since takes an age"),
        (["--errors", "--aggregate"], "one or the other"),
    ],
)
def test_bad_input_exits_4(history, flags, words):
    run = history.cli("scores", *flags)
    assert run.code == 4 and words in run.err


def test_a_project_with_no_store_says_how_to_get_scores_and_gets_no_store(project):
    assert "scorers=" in project.cli("scores").out and "scorers=" in project.cli("scores", "--aggregate").out
    assert project.cli("scores", "--format", "json").json["scores"] == []
    assert not (project.root / ".smithers").exists()


def test_scores_are_deleted_with_their_run(history):
    with Store(history.root) as store:
        store.execute("delete from runs where run_id = 'new'")
    assert [row["run_id"] for row in scores(history)] == ["old"] and len(aggregate_scores()) == 1


def test_marks_measure_each_judge_and_count_a_verdict_once(project, provider):
    project.workflow("""
        say = Task("say", agent=Agent(), prompt="{{ text }}")

        @workflow
        async def main(text: str):
            await say(text=text)
    """)
    rubric = {"judge": {"instructions": "Kind."}}
    project.cases(
        *({"id": id, "input": {"text": id}, **rubric} for id in ("lovely", "awful")), {"input": {"text": "-"}}
    )
    provider.answer = lambda request: {"score": int("lovely" in request.prompt)} if "Rubric" in request.text else "hi"

    def run_ids(*flags):
        return [result["runId"] for result in project.eval(*flags).report["results"]]

    def mark(run_id, word):
        judges = project.cli("mark", run_id, word, "--format", "json").json["judges"]
        return {judge.pop("model").split()[0]: tuple(judge.values()) for judge in judges}

    (lovely, awful, unjudged), again, other = run_ids(), run_ids(), run_ids("--judge-model", "other")
    assert mark(lovely, "right") == mark(again[0], "right") == {"openai/test": (1, 1, 0, 0)}
    assert mark(awful, "wrong") == {"openai/test": (2, 1, 0, 1)}
    assert mark(other[0], "wrong")["openai/other"] == (1, 0, 1, 0)
    assert "agreed with 1 of 2 marks (95% CI 9–91%)" in project.cli("scores", "--aggregate").out
    assert mark(awful, "clear")["openai/test"] == (1, 1, 0, 0)
    refused = project.cli("mark", unjudged, "right")
    assert refused.code == 4 and "nothing to mark" in refused.err
