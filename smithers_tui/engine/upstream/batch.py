"""One upstream process, and the cases that it is given.

Upstream reports outputs only when all its cases are done, and knows no time limit. So a case's clock starts
when stderr names it, and one that is overdue ends the process, which then reports what it had finished.
"""

import asyncio
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.runner.link import Link
from smithers_tui.engine.upstream.install import Install
from smithers_tui.engine.upstream.process import guarded
from smithers_tui.engine.upstream.shapes import Result
from smithers_tui.engine.upstream.trace import Trace, Waiting, unreadable
from smithers_tui.engine.workflow.records import Failure, Fault, Outcome, Status
from smithers_tui.engine.workflow.spec import RunSettings

POLL_SECONDS = 0.05
IDLE_SECONDS = 120.0
# Upstream gives itself 5 s to wind down after a signal.
WIND_DOWN_SECONDS = 6.0
NEVER = float("inf")
_LOOK = "Look for process.exit, an uncaught error, a crash or too much memory, in the task that was running."
_STARTED = re.compile(r"\[eval:batch\] c(\d{1,9}) -> (\S+)$")
_CONTINUED = re.compile(r"^timestamp=.* runId=(\S+) .*\bnewRunId=(\S+)")
_UNHANDLED = re.compile(r'^timestamp=\S+ level=Error .*"workflow run failed.* runId=(\S+) .*\berror="(.*)"')


class _Tail:
    """The whole lines that a file has gained."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self._path = path
        self._offset = 0

    def lines(self) -> Iterator[str]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for row in file:
                if row.endswith(b"\n"):
                    self._offset += len(row)
                    yield row.decode(errors="replace").rstrip("\n")


class UpstreamBatch:
    def __init__(self, cases: list[Waiting], settings: RunSettings, concurrency: int, link: Link) -> None:
        self._label = os.urandom(6).hex()
        self._traces = [Trace(case, link, self._label) for case in cases]
        self._settings = settings
        self._concurrency = min(concurrency, len(cases))
        self._limit = settings.timeout or NEVER
        self._by_run: dict[str, Trace] = {}
        self._successors: set[str] = set()
        self._stopped_at = NEVER
        self._overdue = False
        self._last_words = ""

    async def run(self, install: Install, workflow: Path) -> list[Outcome | None]:
        """An outcome for each case, or None for one that must run again."""
        with tempfile.TemporaryDirectory(prefix="smithers-batch-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            cases = ({"id": f"c{index}", "input": trace.case.input} for index, trace in enumerate(self._traces))
            (folder / "cases.json").write_text(dumps(list(cases)), "utf-8")
            command = install.command(install.entry, "eval", workflow, *self._flags(folder))
            with guarded(command, folder) as process:
                await self._follow(process, folder)
            if report := _read_json(folder / "report.json"):
                outcomes = self._all_reported(report)
            else:
                said = _read_json(folder / "answer").get("message") or self._last_words
                outcomes = [self._unreported(trace, process.returncode, said) for trace in self._traces]
        for trace in self._traces:
            trace.close()
        return outcomes

    def _flags(self, folder: Path) -> list[object]:
        settings, tools = self._settings, self._settings.tools
        values = {
            "--cases": folder / "cases.json",
            "--suite": "batch",
            "--run-label": self._label,
            "--report": folder / "report.json",
            "--log-dir": folder,
            "--format": "json",
            "--concurrency": self._concurrency,
            "--max-concurrency": settings.max_concurrency,
            "--tool-timeout-ms": tools.timeout_ms,
            "--max-output-bytes": tools.max_output_bytes,
            "--root": tools.root,
            "--optimization": settings.artifact,
        }
        given = [word for flag, value in values.items() if value for word in (flag, value)]
        return [*given, *["--allow-network"] * tools.allow_network]

    async def _follow(self, process: "subprocess.Popen[bytes]", folder: Path) -> None:
        printed, events = _Tail(folder / "printed"), _Tail(folder / "stream.ndjson")
        busy_at = time.monotonic()
        while True:
            exited = process.poll() is not None
            # Read first, so that stderr has named every run that these events are about.
            heard = list(events.lines())
            for row in printed.lines():
                self._read(row)
            for row in heard:
                self._hear(row)
            now = time.monotonic()
            if exited or now > self._stopped_at + WIND_DOWN_SECONDS:
                return
            running = [trace.began or now for trace in self._traces if trace.running]
            busy_at = now if running else busy_at
            overdue = now - min(running, default=now) > self._limit
            idle = now - busy_at > (WIND_DOWN_SECONDS if (folder / "report.json").exists() else IDLE_SECONDS)
            if (overdue or idle) and now < self._stopped_at:
                self._stopped_at, self._overdue = now, overdue
                process.terminate()
            await asyncio.sleep(POLL_SECONDS)

    def _read(self, row: str) -> None:
        now = time.monotonic()
        if (started := _STARTED.search(row)) and started[2] not in self._by_run and int(started[1]) < len(self._traces):
            trace = self._by_run[started[2]] = self._traces[int(started[1])]
            trace.began = now
        elif (continued := _CONTINUED.match(row)) and (origin := self._by_run.get(continued[1])):
            self._by_run[continued[2]] = origin
            self._successors.add(continued[2])
            if origin.continued_after is None:
                origin.continued_after = now - (origin.began or now)
        elif (unhandled := _UNHANDLED.match(row)) and (failed := self._by_run.get(unhandled[1])):
            # Input that misses the workflow's schema ends a run before its first event.
            failed.error = failed.error or Failure("Error", unhandled[2].partition(" See https://")[0])
            failed.ended = True
        elif row.startswith("[smithers] received SIG"):
            self._stopped_at = min(self._stopped_at, now)
        elif row.strip() and not row.startswith(("timestamp=", "[smithers] ")):
            self._last_words = row
            begun = [trace for trace in self._traces if trace.began]
            if begun and self._concurrency == 1:
                begun[-1].case.log.add(f"{row}\n")

    def _hear(self, row: str) -> None:
        try:
            event = json.loads(row)
        except (ValueError, RecursionError):
            return  # Runs append to one log, and a process that is killed may leave half a line.
        if isinstance(event, dict) and (trace := self._by_run.get(str(event.get("runId")))):
            trace.hear(event, own=event["runId"] not in self._successors)

    def _all_reported(self, report: dict[str, Any]) -> list[Outcome | None]:
        try:
            found = {result["caseId"]: result for result in report["results"]}
            results = [Result.model_validate(found[f"c{index}"]) for index in range(len(self._traces))]
        except (KeyError, TypeError, ValidationError):
            return [trace.lost(unreadable("its report")) for trace in self._traces]
        return list(map(self._reported, self._traces, results))

    def _reported(self, trace: Trace, result: Result) -> Outcome | None:
        began, continued = trace.began or self._stopped_at, trace.continued_after
        took = result.duration_ms / 1000 if continued is None else continued
        cancelled = result.status == Status.CANCELLED and continued is None
        interrupted = began + took >= self._stopped_at or (cancelled and self._stopped_at < NEVER)
        if min(took, self._stopped_at - began) > self._limit:
            outcome = trace.timed_out(result, self._limit)
            # Cases share one thread, so another may have held this one up.
            trace.case.alone = self._concurrency > 1 and not outcome.faults
            return None if trace.case.alone else outcome
        if not interrupted:
            return trace.outcome(result)
        if len(self._traces) == 1:
            return trace.lost(Fault("RUNNER_DIED", "the process that ran this case was told to stop", _LOOK))
        trace.case.alone = not self._overdue
        return None

    def _unreported(self, trace: Trace, code: int, said: str) -> Outcome | None:
        """The process died or had to be killed, and took every output with it."""
        ending = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
        if not any(other.began for other in self._traces):
            remedy = "Check that upstream's own `eval` command can run this workflow."
            return trace.lost(Fault("UPSTREAM_FAILED", f"Smithers {ending} before it ran a case: {said}", remedy))
        if len(self._traces) > 1:
            suspects = [other for other in self._traces if other.running]
            trace.case.alone = trace in suspects if suspects else trace.began is not None
            return None
        if self._overdue:
            return trace.timed_out(None, self._limit)
        return trace.lost(Fault("RUNNER_DIED", f"the process that ran this case {ending}", _LOOK))


def _read_json(path: Path) -> dict[str, Any]:
    """Empty, if the process did not get to write it."""
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
