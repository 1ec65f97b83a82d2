"""A runner: the only kind of process that imports user code. It runs and grades the cases that it is sent."""

import asyncio
import gc
import json
import os
import socket
from contextlib import suppress
from importlib import import_module
from typing import Any

from smithers_tui.engine.agents.models import Models
from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.runner.capture import LOG, Log, capture_printing
from smithers_tui.engine.runner.finish import finished
from smithers_tui.engine.runner.link import Link, RunJournal
from smithers_tui.engine.runner.loading import Loadout, load
from smithers_tui.engine.runner.protocol import (
    PID,
    Begin,
    Decoder,
    Imported,
    Invoke,
    Invoked,
    Job,
    Judging,
    Load,
    Loaded,
    LoadFailed,
    Unsure,
    WantsLitellm,
    encode,
)
from smithers_tui.engine.secrets import masked, stored, unmask_json
from smithers_tui.engine.suite.cases import Case, parse_case
from smithers_tui.engine.suite.grading import check, needs_judge, with_judgement
from smithers_tui.engine.suite.judge import judge
from smithers_tui.engine.suite.results import Grade, Judgement
from smithers_tui.engine.workflow import sources
from smithers_tui.engine.workflow.definition import Workflow
from smithers_tui.engine.workflow.faults import failure_of, fault_of
from smithers_tui.engine.workflow.prompts import variables
from smithers_tui.engine.workflow.records import Fault, Outcome, RunRecord
from smithers_tui.engine.workflow.run import Disturbed, Run
from smithers_tui.engine.workflow.spec import RunSettings


def warm_up() -> None:
    """Work that every runner would repeat, done once before any is forked."""
    import_module("smithers_tui.engine.agents.send_direct")
    parse_case({})
    variables("{{ word }}")


def main(descriptor: int) -> None:
    channel = socket.socket(fileno=descriptor)
    channel.set_inheritable(False)
    channel.sendall(PID.pack(os.getpid()))
    capture_printing()
    gc.set_threshold(50_000)
    request = _first_message(channel)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    # The workflow loads with no loop running, as it would in a script: it may call `asyncio.run` itself.
    worker = Worker(request, loop)
    try:
        worker.loadout = load(request, worker.models)
    except InvalidInput as error:
        channel.sendall(encode(LoadFailed(masked(str(error)), [*sources.code, *sources.prompts])))
        return
    except WantsLitellm as wish:
        channel.sendall(encode(wish))
        return
    channel.sendall(encode(Loaded(worker.loadout.info)))
    gc.freeze()
    asyncio.set_event_loop(loop)
    loop.run_until_complete(loop.create_connection(lambda: worker.link, sock=channel))
    while True:
        # asyncio lets these two out of any task; whoever awaits that task gets them too.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def _first_message(channel: socket.socket) -> Load:
    decoder = Decoder()
    while data := channel.recv(1 << 16):
        for message in decoder.feed(data):
            assert isinstance(message, Load)
            return message
    raise SystemExit


class Worker:
    loadout: Loadout

    def __init__(self, request: Load, loop: asyncio.AbstractEventLoop) -> None:
        self.link = Link(self._receive, loop)
        self.models = Models(request.models, self.link)
        self._settings = RunSettings()
        self._jobs: set[asyncio.Task[None]] = set()
        self._files_told = 0
        self._judges = asyncio.Semaphore()

    def _receive(self, message: Any) -> None:
        if isinstance(message, Begin):
            self._settings = message.settings
            # A batch of upstream's ends all at once, but its cases must not all reach the judge at once.
            self._judges = asyncio.Semaphore(message.settings.concurrency)
            self.link.metered, self.link.adaptive = message.settings.metered, message.settings.adaptive
            self.models.gateway.forget_outages()
        else:
            job = asyncio.create_task(self._invoke(message) if isinstance(message, Invoke) else self._work(message))
            self._jobs.add(job)
            job.add_done_callback(self._done)

    def _done(self, job: asyncio.Task[None]) -> None:
        self._jobs.discard(job)
        if job.cancelled() or job.exception():
            # The supervisor knows how to find the case that kills a runner; it cannot see a job that just vanishes.
            os._exit(70)

    async def _invoke(self, request: Invoke) -> None:
        try:
            self.link.send(Invoked(await request.function(self, *request.args, **request.kwargs)), now=True)
        except Exception as error:
            failure = failure_of(error)
            fault = fault_of(error) or Fault(failure.code, failure.message)
            self.link.send(Invoked(None, fault._replace(message=masked(fault.message))))

    async def _work(self, job: Job) -> None:
        key, case = job.spec.key, parse_case(json.loads(unmask_json(job.case)))
        self.link.count_job(+1)
        try:
            record, outcome = (
                (job.earlier, job.earlier.outcome(unmask=True)) if job.earlier else await self._run(job, case)
            )
            grade = check(case, outcome)
            judgement = None
            if needs_judge(case, grade, outcome):
                async with self._judges:
                    self.link.send(Judging(key))
                    judgement = await self._judge(job, case, record, outcome)
            self._tell_new_files()
            self.link.send(finished(key, record, outcome, with_judgement(case, grade, outcome, judgement)))
        except Disturbed:
            self.link.send(Unsure(key))
        finally:
            self.link.count_job(-1)

    async def _run(self, job: Job, case: Case) -> tuple[RunRecord, Outcome]:
        input_json, log = stored(case.input), Log()
        LOG.set(log)
        if not isinstance(workflow := self.loadout.workflow, Workflow):
            outcome = await workflow.execute(job.spec.key, case.input, self._settings, self.link)
        else:
            run = Run(job.spec, self._settings, RunJournal(self.link, job.spec.key), self.models, case.script)
            outcome = await run.execute(workflow, case.input)
        return RunRecord.of(outcome, input_json, log.text()), outcome

    async def _judge(self, job: Job, case: Case, record: RunRecord, outcome: Outcome) -> Judgement:
        assert case.judge
        earlier = Grade.from_json(json.loads(job.earlier_grade)).judgement if job.earlier_grade else None
        judged = {"input": json.loads(record.input_json), "status": outcome.status, "output": outcome.snapshot}
        if outcome.error:
            judged["error"] = [link.text for link in outcome.error.chain()]
        return await judge(self.models, self.loadout.judge, case.judge, judged, earlier)

    def _tell_new_files(self) -> None:
        if (count := len(sources.code) + len(sources.prompts)) != self._files_told:
            self._files_told = count
            self.link.send(Imported(dict(sources.code), dict(sources.prompts)))
