"""Starts and resumes real runs. Whoever holds a run's file lock drives it; nobody else may."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import Event, Thread
from typing import Any

from smithers_tui.engine import secrets
from smithers_tui.engine.durable.ledger import OnAttempt, RunLedger, new_run_id, unused_answers
from smithers_tui.engine.durable.views import RunResult, find_run, read_run
from smithers_tui.engine.errors import InvalidInput, Stopped, StorageError
from smithers_tui.engine.optimize.patches import load_patches
from smithers_tui.engine.project import Project, WorkflowRef
from smithers_tui.engine.runner.batch import Batch
from smithers_tui.engine.runner.supervisor import Supervisor
from smithers_tui.engine.scoring.live import live_scoring
from smithers_tui.engine.store import real_runs, runs
from smithers_tui.engine.store.database import Store
from smithers_tui.engine.store.real_runs import CANCEL, RunEntry
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.suite.options import PATHS, Options, check_options
from smithers_tui.engine.suite.plan import load_request
from smithers_tui.engine.upstream.limits import need_python
from smithers_tui.engine.workflow.records import AttemptKind, Fault, Status, now_ms
from smithers_tui.engine.workflow.spec import RunSettings, signal_target

FLAGS = (
    *("agent_model", "judge_provider", "judge_model", "optimization", "max_concurrency"),
    *("root", "allow_network", "tool_timeout_ms", "max_output_bytes"),
)
CANCEL_POLL_SECONDS = 0.2


class Busy(InvalidInput):
    """Another process is driving the run."""


@dataclass(frozen=True)
class Driver:
    """`flags` are kept with a new run and apply whenever it resumes; on a resume, they override those."""

    project: Project
    supervisor: Supervisor
    flags: Mapping[str, Any]
    listener: OnAttempt | None = None

    @contextmanager
    def store(self, *, create: bool = False) -> Iterator[Store]:
        secrets.learn_project(self.project.root)
        with Store(self.project.root, create=create) as store:
            store.commit_durably()
            yield store

    def start(self, workflow: str, given: dict[str, Any], run_id: str | None = None) -> RunResult:
        if run_id is not None and not re.fullmatch(r"\w[\w.:@-]{0,127}", run_id):
            raise InvalidInput('--run-id takes up to 128 letters, digits, ".", ":", "@", "-" and "_".')
        reference, options = self.project.resolve_workflow(workflow), self._options("{}")
        self._load(reference, options)
        with self.store(create=True) as store:
            with store.writing():
                if run_id and real_runs.by_id(store, run_id):
                    raise InvalidInput(f'The run id "{run_id}" is taken. To continue that run, add --resume.')
                key = runs.begin_run(store, run_id or new_run_id(), self.project.show_workflow(reference), None).key
                real_runs.set_start(
                    store, key, secrets.stored(given), options.model_dump_json(exclude_unset=True), None
                )
            return self.drive(store, key)

    def resume(self, run_id: str) -> RunResult:
        """A run that is over for good is only shown."""
        with self.store() as store:
            return self.drive(store, real_run(store, run_id).key)

    def has_run(self, run_id: str) -> bool:
        with self.store() as store:
            return real_runs.by_id(store, run_id) is not None

    def wake_due(self, workflow: str | None = None) -> Iterator[RunResult | InvalidInput]:
        """Resumes every waiting run whose timer is due or whose answer is in. One that cannot load stops no other."""
        only = workflow and self.project.show_workflow(self.project.resolve_workflow(workflow))
        with self.store() as store:
            for entry in real_runs.waiting(store):
                try:
                    if only in (None, entry.workflow_path) and _answered(store, entry):
                        yield self.drive(store, entry.key)
                except Busy:
                    continue
                except InvalidInput as error:
                    yield InvalidInput(f"{entry.run_id}: {error}")

    def drive(self, store: Store, key: int) -> RunResult:
        """Until the run, or the last of those that continue it, ends or has to wait."""
        lost, first, driven = None, True, False
        while True:
            entry = latest_of(store, key)
            key, first = entry.key, first or entry.key != key
            # An answer may have come while the run was being driven, from someone who could not get the lock.
            if not is_open(entry) or not (first or _answered(store, entry)):
                result = read_run(store, key)
                return replace(result, fault=lost) if lost else result
            with store.owning(entry.lock) as mine:
                if not mine and not driven:
                    raise Busy(f"Another process is running {entry.run_id}.")
                if not mine:
                    return read_run(store, key)
                lost, first, driven = self._advance(store, real_runs.by_key(store, key)), False, True

    def _advance(self, store: Store, entry: RunEntry) -> Fault | None:
        if not is_open(entry):
            return None
        supervisor, ledger = self.supervisor, None
        if CANCEL not in runs.answers(store, entry.key):
            options = self._options(real_runs.start_of(store, entry.key)[1])
            settings = self._load(self.project.resolve_workflow(str(self.project.root / entry.workflow_path)), options)
            with live_scoring(self.project, supervisor, Budget(), judged=True) as scoring, self._cancellable(entry):
                ledger = RunLedger(store, entry, scoring, self.listener)
                complete = Batch(supervisor, ledger, settings).run()
            if CANCEL not in runs.answers(store, entry.key):
                if not complete:
                    raise Stopped(f"Stopped. `smithers up --resume --run-id {entry.run_id}` carries on from here.")
                return ledger.lost
            supervisor.stop.clear()
        with store.writing():
            if real_runs.by_key(store, entry.key).status not in (Status.FINISHED, Status.CONTINUED):
                real_runs.set_status(store, entry.key, Status.CANCELLED)
        return None

    def _options(self, kept_json: str) -> Options:
        for name in self.flags.keys() - set(FLAGS):
            raise InvalidInput(f'"{name}" is not an option of a real run. It takes: {", ".join(FLAGS)}.')
        given = {name: os.path.abspath(value) if name in PATHS else value for name, value in self.flags.items()}  # noqa: PTH100
        return check_options(json.loads(kept_json) | given)

    def _load(self, workflow: WorkflowRef, options: Options) -> RunSettings:
        project, runner = self.project, self.supervisor.runner
        request = load_request(project, project.settings(), options, workflow)
        # Each stretch of a run gets a new process, as it would after a crash.
        info = self.supervisor.load(request, keep_warm=runner is not None and not runner.served)
        need_python(info, "up")
        patches = load_patches(options.optimization, info, project) if options.optimization else {}
        tools = options.tool_settings(project.root, ())
        tools = tools._replace(root=tools.root or str(project.root))
        return RunSettings(options.max_concurrency, None, patches, tools=tools, allow_side_effects=True)

    @contextmanager
    def _cancellable(self, entry: RunEntry) -> Iterator[None]:
        """`smithers cancel` cannot take the lock, so it leaves word in the store. Looking restores a deleted store."""
        over = Event()

        def look_out(store: Store) -> None:
            # The run's next commit meets the same trouble, and reports it.
            with suppress(StorageError), store:
                while not over.wait(CANCEL_POLL_SECONDS):
                    if CANCEL in runs.answers(store, entry.key):
                        self.supervisor.stop.set()
                        return

        thread = Thread(target=look_out, args=[Store(self.project.root)], daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()


def is_open(entry: RunEntry) -> bool:
    """Whether the run is not yet over for good."""
    return entry.resumable or entry.status == runs.RUNNING


def latest_of(store: Store, key: int) -> RunEntry:
    """The run itself, or the last of those that continue it."""
    entry = real_runs.by_key(store, key)
    while entry.status == Status.CONTINUED and (following := real_runs.successor(store, entry.key)):
        entry = following
    return entry


def real_run(store: Store, run_id: str) -> RunEntry:
    entry = find_run(store, run_id)
    if entry.suite_run is not None:
        raise InvalidInput(
            f"{run_id} is a case of an eval. Script its waits in the case, or use `smithers eval --resume`."
        )
    return entry


def _answered(store: Store, entry: RunEntry) -> bool:
    """Whether a waiting run could get further now."""
    answers = runs.answers(store, entry.key) if entry.waits else {}
    if CANCEL in answers or any(
        wait.call in answers or (wait.due_at_ms or math.inf) <= now_ms() for wait in entry.waits
    ):
        return True
    awaited = {signal_target(wait.node) for wait in entry.waits if wait.kind == AttemptKind.EVENT} & answers.keys()
    return bool(awaited) and any(target in awaited for target, _ in unused_answers(store, entry.key))
