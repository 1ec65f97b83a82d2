"""A `.tsx` workflow in a runner. Upstream takes seconds to start, so cases are gathered into batches."""

import asyncio
import time
from pathlib import Path
from typing import Any

from smithers_tui.engine.files import file_digest
from smithers_tui.engine.project import workflow_id
from smithers_tui.engine.runner.capture import LOG, Log
from smithers_tui.engine.runner.link import Link
from smithers_tui.engine.runner.protocol import Imported
from smithers_tui.engine.upstream.batch import UpstreamBatch
from smithers_tui.engine.upstream.install import Install
from smithers_tui.engine.upstream.limits import MAX_CONCURRENCY
from smithers_tui.engine.upstream.trace import Waiting
from smithers_tui.engine.workflow import sources
from smithers_tui.engine.workflow.info import CHANGED_DURING_RUN, TaskInfo, WorkflowInfo
from smithers_tui.engine.workflow.records import Outcome
from smithers_tui.engine.workflow.spec import RunSettings

GATHER_SECONDS = 0.05
# Verdicts come when a batch ends: a long one keeps the user waiting, and a short one is mostly start-up.
BATCH_SECONDS = 30.0
FIRST_ROUNDS = 4


class UpstreamWorkflow:
    judge = None

    def __init__(self, install: Install, path: Path, outputs: list[str]) -> None:
        self.name = workflow_id(path)
        self._install = install
        self._path = path
        self._outputs = outputs
        self._queue: list[Waiting] = []
        self._serving: asyncio.Task[None] | None = None
        self._rounds = FIRST_ROUNDS

    def described(self, info: WorkflowInfo) -> WorkflowInfo:
        """Its tasks exist only while it runs, so its outputs stand for them."""
        tasks = [TaskInfo(name, name, 0, str(self._path), 1) for name in self._outputs]
        return info._replace(tasks=tasks, upstream=self._install.release)

    async def execute(self, key: int, given: dict[str, Any], settings: RunSettings, link: Link) -> Outcome:
        case = Waiting(key, given, LOG.get() or Log(), asyncio.get_running_loop().create_future())
        self._queue.append(case)
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve(settings, link))
        serving = self._serving
        await asyncio.wait((case.outcome, serving), return_when=asyncio.FIRST_COMPLETED)
        if not case.outcome.done():
            serving.result()
        return case.outcome.result()

    async def _serve(self, settings: RunSettings, link: Link) -> None:
        concurrency = min(settings.concurrency, MAX_CONCURRENCY)
        while self._queue:
            await asyncio.sleep(GATHER_SECONDS)
            # Suspects wait until last, since each may take its whole time limit.
            cases = [case for case in self._queue if not case.alone][: concurrency * self._rounds] or self._queue[:1]
            began = time.monotonic()
            outcomes = await UpstreamBatch(cases, settings, concurrency, link).run(self._install, self._path)
            _tell_edits(link)
            rounds = -(-len(cases) // concurrency)
            self._rounds = max(1, int(rounds * BATCH_SECONDS / (time.monotonic() - began)))
            for case, outcome in zip(cases, outcomes, strict=True):
                if outcome:
                    case.outcome.set_result(outcome)
            self._queue = [case for case in self._queue if not case.outcome.done()]


def _tell_edits(link: Link) -> None:
    """Each batch reads the files anew, and any of them may hold a prompt as well as code."""
    if edited := {path: CHANGED_DURING_RUN for path, seen in sources.code.items() if file_digest(path) != seen}:
        link.send(Imported(edited, edited))
