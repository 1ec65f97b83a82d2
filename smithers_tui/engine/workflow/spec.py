"""What a runner is told about the runs that it is to make."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from smithers_tui.engine.tools.settings import ToolSettings
from smithers_tui.engine.workflow.records import Attempt


class RunSettings(NamedTuple):
    """Shared by every run of a suite. `timeout` is in seconds; `patches` replace templates, by task id."""

    max_concurrency: int = 4
    timeout: float | None = None
    patches: Mapping[str, str] = {}
    metered: bool = False
    tools: ToolSettings = ToolSettings()
    allow_side_effects: bool = False
    stubs: Mapping[str, Any] = {}
    # Cases at once; when `adaptive`, the most that there may be.
    concurrency: int = 1
    adaptive: bool = False
    # For a .tsx workflow, which leaves patching to upstream.
    artifact: str | None = None


class RunSpec(NamedTuple):
    """One run. `key` is its row in the store, `run_id` its public name, and `uid` is unique anywhere.

    `recorded` is this run's own journal so far. `reusable` holds results and replies of other runs, as
    JSON text by reuse key. `answers` are the decisions and signals that it has been given, by target.
    """

    key: int
    uid: str
    run_id: str
    recorded: Sequence[Attempt] = ()
    reusable: Mapping[str, str] = {}
    answers: Mapping[str, Sequence[str]] = {}


class Script(NamedTuple):
    """What a case says is to happen in place of people, clocks and services. A real run has none."""

    approvals: Mapping[str, Any] = {}
    events: Mapping[str, Any] = {}
    skip_timers: bool = False
    stubs: Mapping[str, Any] = {}
    faults: Mapping[str, int] = {}
    cancel_at: str | None = None


def signal_target(name: str) -> str:
    """Decisions are filed under their approval's call, and signals under this."""
    return f"signal {name}"
