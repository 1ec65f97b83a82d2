"""Turns exceptions into records, and tells harness faults from real failures.

The decision rests on types and causes. It never reads a message.
"""

import errno
import socket
import ssl
import traceback
from collections.abc import Iterator
from pathlib import Path

from smithers_tui.engine import limits
from smithers_tui.engine.errors import HarnessFault, RunError, TaskFailed
from smithers_tui.engine.workflow.records import Failure, Fault

MAX_CAUSES = 20
_ENGINE = str(Path(__file__).parent.parent)
_REACH = "Check that the service is up and that this machine can reach it, then run the case again."
REMEDIES = {
    "CONNECTION_REFUSED": _REACH,
    "CONNECTION_RESET": _REACH,
    "CONNECTION_FAILED": _REACH,
    "DNS_FAILED": "Check the host name and the network, then run the case again.",
    "TLS_FAILED": "Check the server's certificate; SSL_CERT_FILE names a private authority.",
    "RATE_LIMITED": "Lower --concurrency or raise the account's limit, then run the case again.",
    "PROVIDER_DOWN": "Run the case again when the service is back.",
    "PROVIDER_TIMEOUT": "Run the case again, or allow it more time.",
    "KEY_REJECTED": "Check the key in the environment or the project's .env.",
    "ACCOUNT_REFUSED": "Check the account's credit, limits and region, then run the case again.",
    "OUT_OF_MEMORY": "Free some memory or lower --concurrency.",
    "OUT_OF_RESOURCES": "Free some disk space or file handles, or lower --concurrency.",
    "OUTPUT_TOO_LARGE": f"Keep an error's message under {limits.ERROR_CHARACTERS:,} characters.",
    "PROGRAM_MISSING": "Install the program, or put it on PATH.",
}
_BY_TYPE: tuple[tuple[type[BaseException], str], ...] = (
    (ConnectionRefusedError, "CONNECTION_REFUSED"),
    (ConnectionResetError, "CONNECTION_RESET"),
    (ConnectionError, "CONNECTION_FAILED"),
    (socket.gaierror, "DNS_FAILED"),
    (ssl.SSLError, "TLS_FAILED"),
    (MemoryError, "OUT_OF_MEMORY"),
)
_BY_ERRNO = {
    **dict.fromkeys((errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ETIMEDOUT), "CONNECTION_FAILED"),
    **dict.fromkeys((errno.ENOSPC, errno.EMFILE, errno.ENFILE), "OUT_OF_RESOURCES"),
    errno.ENOMEM: "OUT_OF_MEMORY",
}
_BY_MODEL_STATUS = {401: "KEY_REJECTED", 402: "ACCOUNT_REFUSED", 403: "KEY_REJECTED", 408: "PROVIDER_DOWN"}
_HTTP_LIBRARIES = {"httpx", "httpx2", "httpcore", "httpcore2", "aiohttp", "requests", "urllib", "urllib3"}
_HTTP_LIBRARIES |= {"botocore"}
_MODEL_LIBRARIES = {"openai", "anthropic", "litellm", "pydantic_ai", "groq", "cerebras", "ollama"}
_MODEL_LIBRARIES |= {"google.genai", "mistralai", "cohere"}
_CONNECTION_CLASSES = {
    *("NetworkError", "TimeoutException", "RemoteProtocolError", "ProxyError"),
    *("ClientConnectionError", "ClientPayloadError", "ConnectionError", "Timeout", "APIConnectionError"),
    "HTTPClientError",
}


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, then whatever led to it: causes, contexts, and the members of a group."""
    pending, seen = [error], set()
    while pending:
        current = pending.pop()
        if id(current) not in seen:
            seen.add(id(current))
            yield current
            linked = (current.__context__, current.__cause__, getattr(current, "reason", None))
            pending.extend(link for link in linked if isinstance(link, BaseException))
            if isinstance(current, BaseExceptionGroup):
                pending.extend(reversed(current.exceptions))


def fault_of(error: BaseException, node: str | None = None) -> Fault | None:
    """The harness fault behind an error. The deepest cause names it best: "refused", not "connection error"."""
    fault = None
    for cause in causes(error):
        if isinstance(cause, TaskFailed) and cause.fault:
            return cause.fault
        if isinstance(cause, HarnessFault):
            return Fault(cause.code, str(cause), cause.remedy, node, type(cause).__name__)
        if code := _code_of(cause):
            fault = Fault(code, _message(cause), REMEDIES[code], node, type(cause).__name__)
    return fault


def _code_of(error: BaseException) -> str | None:
    if len(_whole_message(error)) > limits.ERROR_CHARACTERS:
        # It is not kept whole, so `errorContains` could not be checked.
        return "OUTPUT_TOO_LARGE"
    for kind, code in _BY_TYPE:
        if isinstance(error, kind):
            return code
    if isinstance(error, OSError) and error.errno in _BY_ERRNO:
        return _BY_ERRNO[error.errno]
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, FileNotFoundError):
        # A working directory that is missing is the workflow's own doing.
        spawns = (frame for frame in frames if frame.f_code.co_name == "_execute_child")
        return "PROGRAM_MISSING" if any(error.filename != frame.f_locals.get("cwd") for frame in spawns) else None
    if isinstance(error, TimeoutError) and frames:
        # urllib and aiohttp raise the bare class, as a workflow's own deadline does.
        raised_in = _library(frames[-1].f_globals.get("__name__", ""))
        if raised_in in ("socket", "ssl", "aiohttp"):
            return "CONNECTION_FAILED"
    for kind in type(error).__mro__:
        library = _library(kind.__module__)
        if library in _HTTP_LIBRARIES or library in _MODEL_LIBRARIES:
            if kind.__name__ in _CONNECTION_CLASSES:
                return "CONNECTION_FAILED"
            if by_status := code_of_status(_status_of(error), from_model=library in _MODEL_LIBRARIES):
                return by_status
    return None


def _library(module: str) -> str:
    return "google.genai" if module.startswith("google.genai") else module.partition(".")[0]


def _status_of(error: BaseException) -> int:
    response = getattr(error, "response", None)
    found = [getattr(holder, name, None) for holder in (error, response) for name in ("status_code", "status")]
    if isinstance(response, dict):
        found.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    return next((status for status in found if isinstance(status, int)), 0)


def code_of_status(status: int, *, from_model: bool) -> str | None:
    """A 500 or 401 from an arbitrary service may be the very behaviour under test; from a model it is not."""
    if status == 429:
        return "RATE_LIMITED"
    if status in (502, 503, 504) or (from_model and status >= 500):
        return "PROVIDER_DOWN"
    return _BY_MODEL_STATUS.get(status) if from_model else None


def failure_of(error: BaseException, node: str | None = None) -> Failure:
    links: list[Failure] = []
    for cause in causes(error):
        if isinstance(cause, TaskFailed):
            links.extend(cause.failure.chain())
        else:
            code = cause.code if isinstance(cause, RunError | HarnessFault) else type(cause).__name__
            links.append(Failure(code, _message(cause), None, None if links else node, "" if links else _trace(cause)))
    failure = None
    for link in reversed(links[:MAX_CAUSES]):
        failure = link._replace(cause=failure)
    assert failure is not None
    return failure


def _message(error: BaseException) -> str:
    text = _whole_message(error)
    return text if len(text) <= limits.ERROR_CHARACTERS else f"{text[:200]}… ({len(text):,} characters)"


def _whole_message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(the error's own __str__ failed)"


def _trace(error: BaseException) -> str:
    """The innermost frames that are not the engine's."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_ENGINE)]
    here = f"{Path.cwd()}/"
    return "\n".join(
        f"{frame.filename.removeprefix(here)}:{frame.lineno} in {frame.name}: {frame.line}"
        for frame in frames[-8:]
        if not frame.filename.endswith("concurrent/futures/thread.py")
    )
