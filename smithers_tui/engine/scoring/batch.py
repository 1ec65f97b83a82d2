"""Scores stored runs with the scorers that their workflow has now. No task runs again."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from smithers_tui.engine.errors import InvalidInput, Stopped
from smithers_tui.engine.project import Project
from smithers_tui.engine.runner.invoke import invoke
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.scoring import in_runner
from smithers_tui.engine.scoring.aggregates import find_run, since_ms
from smithers_tui.engine.scoring.definition import Binding
from smithers_tui.engine.scoring.pool import Pool
from smithers_tui.engine.scoring.records import Source, Tally, Work
from smithers_tui.engine.spelling import did_you_mean
from smithers_tui.engine.store import scores
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.suite.options import check_options
from smithers_tui.engine.suite.plan import load_request
from smithers_tui.engine.upstream.limits import need_python

QUEUED = 2000


@dataclass(frozen=True)
class Request:
    """With `again`, outputs that a scorer has scored are scored anew. `limit` keeps to the newest so many."""

    workflow: str
    runs: Sequence[str] = ()
    scorer: str | None = None
    node: str | None = None
    since: str | None = None
    limit: int | None = None
    again: bool = False
    sampling: bool = True
    dry_run: bool = False


class Scored(NamedTuple):
    """`planned` counts the scorer calls that were due, of which `judged` ask a judge."""

    workflow: str
    planned: int
    judged: int
    tally: Tally

    def to_json(self) -> dict[str, Any]:
        planned = {"workflowPath": self.workflow, "planned": self.planned, "judged": self.judged}
        return planned | self.tally._asdict() | {"spend": self.tally.spend.to_json()}


def score_stored(
    project: Project,
    request: Request,
    flags: dict[str, Any],
    supervisor: Supervisor,
    on_progress: Callable[[Scored], None] = lambda _: None,
) -> Scored:
    """`flags` choose the judge and limit the cost, as those of `eval` do. What is scored before a stop is kept."""
    settings, since = project.settings(), since_ms(request.since)
    options = check_options(settings.defaults | flags)
    if request.limit is not None and request.limit < 1:
        raise InvalidInput(f"--limit must be at least 1, not {request.limit}.")
    ref, budget = project.resolve_workflow(request.workflow), Budget(options.max_cost)
    load = load_request(project, settings, options, ref, inspect_only=True)
    info = supervisor.load(load)
    need_python(info, "score")
    name, shown = info.name, project.show_workflow(ref)
    by_node = _chosen(invoke(supervisor, budget, in_runner.scorers_by_node), request, shown)
    supervisor.discard()
    with Store(project.root, create=False) as store:
        for run_id in request.runs:
            find_run(store, run_id)
        paths = (shown, project.show_workflow(ref._replace(name=name)))
        if next(scores.stored_subjects(store, paths, request.runs, since), None) is None:
            raise InvalidInput(f"No stored run of {shown} fits, so there is nothing to score.")
        # Counted first, and read again as the pool has room, so that a long history takes no memory.
        judged = Counter(
            work.scorer.judged for work in islice(_due(store, request, by_node, paths, since), request.limit)
        )
        scored = Scored(shown, judged.total(), judged[True], Tally())
        if request.dry_run:
            return scored
        due = islice(_due(store, request, by_node, paths, since), request.limit)
        with Pool(store, supervisor.nursery, load, budget, Source.BATCH, supervisor.stop) as pool, suppress(Stopped):
            while not supervisor.stop.is_set():
                for work in islice(due, QUEUED - pool.busy):
                    pool.add(work)
                if not pool.busy:
                    break
                pool.turn()
                on_progress(scored._replace(tally=pool.tally))
        if supervisor.stop.is_set() and (left := scored.planned - sum(pool.tally[:3])) > 0:
            raise Stopped(f"Stopped with {left:,} of {scored.planned:,} left. The same command scores those.")
    return scored._replace(tally=pool.tally)


def _chosen(by_node: dict[str, tuple[Binding, ...]], request: Request, workflow: str) -> dict[str, list[Binding]]:
    if not by_node:
        raise InvalidInput(f'No task of {workflow} has scorers. Give one scorers={{"name": a_scorer}}.')
    if request.node is not None:
        if request.node not in by_node:
            raise InvalidInput(f'--node: no task "{request.node}" has scorers.{did_you_mean(request.node, by_node)}')
        by_node = {request.node: by_node[request.node]}
    known = {name for found in by_node.values() for scorer in found for name in (scorer.id, scorer.name)}
    if request.scorer is not None and request.scorer not in known:
        raise InvalidInput(f'--scorer: there is no scorer "{request.scorer}".{did_you_mean(request.scorer, known)}')
    return {
        node: [scorer for scorer in found if request.scorer in (None, scorer.id, scorer.name)]
        for node, found in by_node.items()
    }


def _due(
    store: Store, request: Request, by_node: dict[str, list[Binding]], workflows: Sequence[str], since: int
) -> Iterator[Work]:
    for subject in scores.stored_subjects(store, workflows, request.runs, since):
        scorers = by_node.get(subject.node, ())
        done = scores.scored_by(store, subject) if scorers and not request.again else set()
        for scorer in scorers:
            work = Work(subject, scorer if request.sampling else scorer._replace(rate=1.0))
            if scorer.id not in done and work.sampled:
                yield work
