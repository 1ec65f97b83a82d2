"""The `bash` tool. The kernel enforces its rules; nothing here reads the command."""

import functools
import os
import signal
from collections.abc import Mapping

from smithers_tui.engine.errors import HarnessFault, RunError
from smithers_tui.engine.tools.orders import Ending, Order
from smithers_tui.engine.tools.output import clip
from smithers_tui.engine.tools.processes import environment_without_keys, fault_from, run_command
from smithers_tui.engine.tools.sandbox import LANDLOCK, SEATBELT, mechanism, under_seatbelt
from smithers_tui.engine.tools.settings import ToolSettings
from smithers_tui.engine.tools.tool import Tool, noted
from smithers_tui.engine.tools.workspace import Workspace, open_workspace
from smithers_tui.engine.workflow.attempt import current_task
from smithers_tui.engine.workflow.faults import REMEDIES

NOT_FOUND = 127


class CommandOutput(str):
    """What a command wrote to stdout and stderr, with its `exit_code`."""

    exit_code: int = 0


@functools.partial(Tool, hidden=("check", "env"))
async def bash(command: str, *, check: bool = True, env: Mapping[str, str] | None = None) -> CommandOutput:
    """Run a bash command in the project's folder, and return what it prints."""
    settings, workspace = current_task().run.settings.tools, await open_workspace(writing=True)
    try:
        ending = await run_command(_order(command, env or {}, workspace, settings))
        output = CommandOutput(clip(ending.output, settings.max_output_bytes, ending.size))
        _check_for_faults(ending, output, offline=not settings.allow_network)
    except HarnessFault as fault:
        raise noted(fault) from None
    if ending.problem == "timeout":
        raise RunError("TOOL_TIMEOUT", f"the command was killed after {settings.timeout_ms} ms\n{output}".rstrip())
    output.exit_code = ending.code if ending.code >= 0 else 128 - ending.code
    if check and output.exit_code:
        raise RunError("COMMAND_FAILED", f"exit code {output.exit_code}\n{output}".rstrip())
    return output


def _order(command: str, env: Mapping[str, str], workspace: Workspace, settings: ToolSettings) -> Order:
    environment = _environment(workspace, settings) | {name: os.fsdecode(value) for name, value in env.items()}
    limits = settings.timeout_ms / 1000, settings.max_output_bytes
    order = Order(["bash", "-c", command], str(workspace.root), environment, *limits)
    writable, offline = [str(workspace.root), str(workspace.temp)], not settings.allow_network
    if mechanism() == LANDLOCK:
        return order._replace(writable=writable, offline=offline)
    if mechanism() == SEATBELT:
        return order._replace(command=under_seatbelt(order.command, writable, offline=offline))
    if offline:
        raise fault_from("unconfined", "it needs Linux 5.13 with Landlock, or macOS")
    return order


def _environment(workspace: Workspace, settings: ToolSettings) -> dict[str, str]:
    environment = environment_without_keys()
    if not settings.allow_network:
        # A proxy on loopback would carry requests out unseen.
        environment = {name: value for name, value in environment.items() if not name.lower().endswith("_proxy")}
    caches = {"XDG_CACHE_HOME": workspace.temp / "cache", "npm_config_cache": workspace.temp / "npm"}
    places = {"PWD": workspace.root, **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), workspace.temp), **caches}
    return environment | {name: str(path) for name, path in places.items()}


def _check_for_faults(ending: Ending, output: str, *, offline: bool) -> None:
    if ending.code == NOT_FOUND:
        said = clip(output.strip().rpartition("\n")[2], 300)
        raise fault_from("missing", f"a program that the command needs ({said or 'exit code 127'})")
    if ending.code == -signal.SIGKILL:
        code = "OUT_OF_MEMORY"
        raise HarnessFault("the command was killed, perhaps for lack of memory", code=code, remedy=REMEDIES[code])
    if offline and ending.code in (-signal.SIGSYS, 128 + signal.SIGSYS):
        if mechanism() == SEATBELT:
            raise fault_from("denied", "connect")
        raise fault_from("unconfined", "a program for another architecture, such as a 32-bit one, was ended")
