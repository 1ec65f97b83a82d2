"""Whatever a file holds, it is one clear error or an artifact that every view can show."""

import json
from functools import reduce
from operator import getitem

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.optimize.apply import is_applied
from smithers_tui.engine.optimize.artifact import read_artifact
from smithers_tui.engine.optimize.library import Filed, discard
from smithers_tui.engine.project import Project
from smithers_tui.engine.store.database import Store
from smithers_tui.text import optimizations
from smithers_tui.text.lines import plain_text
from smithers_tui.text.optimization_markdown import markdown
from smithers_tui.tui.screens import optimize_views as views

FIGURES = {"score": 0.5, "passed": 1, "total": 2}
STEP = {"number": 0, "parents": [], "nodes": [], "fate": "accepted", "note": "", "calls": 2, "score": 0.5}
WHOLE = {
    "id": "opt-1",
    "suiteId": "smoke",
    "workflowPath": "flow.py",
    "createdAtMs": 1,
    "optimizer": {"provider": "openai", "model": "m"},
    "baseline": FIGURES,
    "optimized": FIGURES,
    "heldOut": {"cases": ["c"], "baseline": FIGURES, "optimized": FIGURES, "gains": 1, "losses": 0, "pValue": 0.5},
    "fixed": [{"caseId": "c", "why": "w"}],
    "tokensPerCase": {"before": 1, "after": 2},
    "promptTasks": [{"nodeId": "t", "prompt": "a", "location": "p.md", "promptSamples": [{"prompt": "a"}, {}]}],
    "promptPatches": {"t": {"prompt": "b", "rationale": "r", "quotes": ["c"]}},
    "spend": {"workflow": {"calls": 1, "tokens": {"total": 3}, "costUsd": 1}},
    "lineage": [STEP, STEP | {"number": 1, "parents": [0], "calls": 9, "score": 0.7}],
    "winner": 1,
    "reports": {"baseline": "r.json"},
}
ODD = [None, True, 0, -1, 7, 1e308, -1e308, 10**400, "", "\0", "\ud800", "\x1b[2J", "x" * 5000, "/", [], [[]], {}]


def places(value, path=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(value[key], (*path, key))


def show_everywhere(artifact, project, store):
    filed = Filed(project.root / "art.json", artifact)
    lines = [*optimizations.review_lines(artifact), *views.summary_lines(artifact, 60)]
    lines += [item for each in artifact.fixed for item in views.case_lines(store, artifact, each, 60, split=False)]
    for row in views.review_rows(artifact, artifact):
        views.review_row(row, artifact, artifact, 40)
    views.filed_row(filed._replace(applied=is_applied(store, artifact)), 40)
    views.review_status(filed, artifact, 120)
    assert "\x1b" not in plain_text(lines) + markdown(artifact) and artifact.to_json()
    discard(Project(project.root), filed)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(list(places(WHOLE))), st.sampled_from(ODD))
def test_any_value_anywhere_is_refused_or_shown(project, place, value):
    data = json.loads(json.dumps(WHOLE))
    reduce(getitem, place[:-1], data)[place[-1]] = value
    try:
        artifact = read_artifact(project.write("art.json", json.dumps(data).encode()), "art.json")
    except InvalidInput as error:
        assert str(error).startswith("art.json is not an artifact")
        return
    with Store(project.root, create=False) as store:
        show_everywhere(artifact, project, store)
