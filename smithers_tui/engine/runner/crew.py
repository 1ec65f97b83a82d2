"""The runners of one batch: which takes the next job, and when there should be another."""

import os
from collections.abc import Callable

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.runner.handle import Runner
from smithers_tui.engine.runner.protocol import Begin
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.workflow.info import WorkflowInfo
from smithers_tui.engine.workflow.records import Fault
from smithers_tui.engine.workflow.spec import RunSettings

WORTH_SECONDS = 3.0


class Crew:
    """With no number of `workers`, it starts with one and adds another whenever a processor core is the limit.

    `broken` is set once a lost runner cannot be replaced.
    """

    def __init__(
        self,
        supervisor: Supervisor,
        settings: RunSettings,
        workers: int | None,
        reloaded: Callable[[WorkflowInfo], None],
    ) -> None:
        self.runners: list[Runner] = []
        self.broken: Fault | None = None
        self._supervisor = supervisor
        self._settings = settings
        self._reloaded = reloaded
        self._wanted = workers or 1
        self._most = workers or cores()
        self._ready: list[Runner] = []
        for runner in filter(None, (supervisor.runner, *supervisor.spares)):
            self._adopt(runner)
        supervisor.runner, supervisor.spares = None, []

    def _adopt(self, runner: Runner) -> None:
        if runner not in self.runners:
            self.runners.append(runner)
        self._ready.append(runner)
        runner.send(Begin(self._settings))

    def least_busy(self) -> Runner | None:
        return min(self._ready, key=lambda runner: len(runner.keys), default=None)

    def staff(self, jobs: int) -> None:
        """Waits for a runner if there is none. Further ones load meanwhile."""
        working = sum(not runner.retiring for runner in self.runners)
        if self.broken or (self._ready and working >= min(self._wanted, jobs)):
            return
        supervisor = self._supervisor
        assert supervisor.request and supervisor.info
        if self._ready:
            self.runners.append(Runner(supervisor.nursery, supervisor.request))
            return
        if supervisor.info.needs_litellm:
            supervisor.nursery.preload_litellm()
        try:
            self.loaded(*supervisor.spawn())
        except InvalidInput as error:
            self.broken = Fault("WORKFLOW_BROKEN", str(error), "The workflow stopped loading during the run. Fix it.")

    def loaded(self, runner: Runner, info: WorkflowInfo) -> None:
        self._reloaded(info)
        self._adopt(runner)

    def saturated(self, seconds_left: float) -> None:
        """A runner is using a whole core. Another one is worth its start-up only if enough work is left."""
        if len(self._ready) == self._wanted < self._most and seconds_left > WORTH_SECONDS:
            self._wanted += 1

    def retire(self, runner: Runner) -> None:
        """It gets no more jobs, and is dropped when it has none."""
        if runner in self._ready:
            self._ready.remove(runner)
        elif not runner.retiring:
            # An extra runner that cannot load: the others carry on without it.
            self._wanted = self._most = max(1, len(self._ready))
        runner.retiring = True

    def drop(self, runner: Runner) -> None:
        self.retire(runner)
        self.runners.remove(runner)
        runner.kill()

    def disband(self) -> None:
        """One idle runner goes back to the supervisor, for the next batch."""
        self._supervisor.runner = next((runner for runner in self._ready if not runner.keys), None)
        for runner in self.runners:
            if runner is not self._supervisor.runner:
                runner.kill()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
