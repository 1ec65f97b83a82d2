"""Upstream's errors, which arrive as JSON. A harness fault is told by codes and causes, never by a message."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from smithers_tui.engine.workflow.faults import MAX_CAUSES, REMEDIES, code_of_status
from smithers_tui.engine.workflow.records import Failure, Fault

_CODES = {
    "CONNECTION_REFUSED": ("ECONNREFUSED", "ConnectionRefused"),
    "CONNECTION_RESET": ("ECONNRESET", "ConnectionClosed"),
    "CONNECTION_FAILED": ("ETIMEDOUT", "EHOSTUNREACH", "ENETUNREACH", "EADDRINUSE", "FailedToOpenSocket"),
    "DNS_FAILED": ("ENOTFOUND", "EAI_AGAIN", "DNS_ENOTFOUND"),
    "TLS_FAILED": (
        *("CERT_HAS_EXPIRED", "DEPTH_ZERO_SELF_SIGNED_CERT", "SELF_SIGNED_CERT_IN_CHAIN"),
        *("UNABLE_TO_VERIFY_LEAF_SIGNATURE", "UNABLE_TO_GET_ISSUER_CERT_LOCALLY", "ERR_TLS_CERT_ALTNAME_INVALID"),
    ),
    "RATE_LIMITED": ("AGENT_QUOTA_EXCEEDED",),
    "PROVIDER_DOWN": ("AGENT_CLI_ERROR",),
    "PROVIDER_SETUP": ("AGENT_CONFIG_INVALID",),
    "KEY_MISSING": ("AI_LoadAPIKeyError",),
    "PROGRAM_MISSING": ("PROCESS_SPAWN_FAILED",),
    "OUT_OF_MEMORY": ("ENOMEM",),
    "OUT_OF_RESOURCES": ("ENOSPC", "EMFILE", "ENFILE", "SQLITE_FULL", "SQLITE_BUSY"),
    "TOOL_NETWORK_DISABLED": ("TOOL_NETWORK_DISABLED", "TOOL_GIT_REMOTE_DISABLED"),
}
_OURS = {theirs: ours for ours, codes in _CODES.items() for theirs in codes}
_REMEDIES = REMEDIES | {
    "PROVIDER_SETUP": "Check the agent's model and login, then run the case again.",
    "KEY_MISSING": "Set the key in the environment or the project's .env.",
    "TOOL_NETWORK_DISABLED": "Pass --allow-network.",
}


def named_fault(code: str, message: str, node: str | None = None, kind: str = "") -> Fault:
    return Fault(code, message, _REMEDIES[code], node, kind)


def _causes(error: Any) -> Iterator[dict[str, Any]]:
    """The AI SDK keeps the cause of a call that used up its retries in `lastError`."""
    while error:
        error = error if isinstance(error, dict) else {"message": error}
        yield error
        error = error.get("cause") or error.get("lastError")


def _kind(error: dict[str, Any]) -> str:
    return str(error.get("code") or error.get("name") or "Error")


def _message(error: dict[str, Any]) -> str:
    """Upstream's `summary` is its message without a link to its manual."""
    return str(error.get("summary") or error.get("message") or "")


def failure_from(error: Any, node: str | None = None) -> Failure | None:
    """The errors in our own reports have this shape too."""
    failure = None
    for link in reversed(list(islice(_causes(error), MAX_CAUSES))):
        where = link.get("nodeId") if isinstance(link.get("nodeId"), str) else None
        failure = Failure(_kind(link), _message(link), failure, where, str(link.get("trace") or _trace(link)))
    return failure and failure._replace(node=node or failure.node)


def _trace(error: dict[str, Any]) -> str:
    """The frames in the project's own files."""
    here = f"{Path.cwd()}/"
    frames = (row.strip() for row in str(error.get("stack", "")).splitlines() if row.startswith("    at "))
    return "\n".join([row.replace(here, "") for row in frames if here in row and "/node_modules/" not in row][:8])


def fault_from(error: Any, node: str | None = None, *, of_agent: bool = False) -> Fault | None:
    """The deepest cause names it best."""
    fault = None
    for link in _causes(error):
        if code := _code_of(link, of_agent):
            fault = named_fault(code, _message(link), node, _kind(link))
    return fault


def _code_of(error: dict[str, Any], of_agent: bool) -> str | None:
    kind, status = _kind(error), error.get("statusCode", error.get("status"))
    if kind == "ENOENT":
        # A file that is missing names the call that looked for it; bun names none for a program.
        return "PROGRAM_MISSING" if "path" in error and "spawn" in str(error.get("syscall", "spawn")) else None
    if of_agent and kind in ("TASK_TIMEOUT", "TASK_HEARTBEAT_TIMEOUT"):
        return "PROVIDER_TIMEOUT"
    if isinstance(status, int) and kind not in _OURS:
        return code_of_status(status, from_model=of_agent or str(error.get("name")).startswith("AI_"))
    return _OURS.get(kind)
