"""`smithers scores --aggregate` and `smithers score`, from Python. The engine is imported when they are called."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from smithers_tui.engine.scoring.aggregates import Aggregate
    from smithers_tui.engine.scoring.batch import Scored


def aggregate_scores(
    run_id: str | None = None,
    *,
    scorer: str | None = None,
    node: str | None = None,
    workflow: str | None = None,
    since: str | None = None,
    by: str | Sequence[str] = (),
) -> list[Aggregate]:
    """The project's scores, by scorer and by any of "node", "workflow" and one of "hour", "day" and "week".

    `since` is an age, such as "7d".
    """
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.scoring.aggregates import Selection, aggregate
    from smithers_tui.engine.store.database import Store

    with Store(Project.find().root, create=False) as store:
        return aggregate(store, Selection(run_id, scorer, node, workflow, since), [by] if isinstance(by, str) else by)


async def score_runs(workflow: str | Path, **flags: Any) -> Scored:
    """Score a workflow's stored runs. The flags of `smithers score` are keywords, with `runs` one run id or a list."""
    from smithers_tui.engine.project import Project
    from smithers_tui.engine.scoring.batch import Request, score_stored
    from smithers_tui.engine.suite.api import supervised

    project = Project.find()
    flags["runs"] = [runs] if isinstance(runs := flags.get("runs", ()), str) else runs
    request = Request(str(workflow), **{name: flags.pop(name) for name in Request.__annotations__ if name in flags})
    return await supervised(lambda supervisor: score_stored(project, request, flags, supervisor))
