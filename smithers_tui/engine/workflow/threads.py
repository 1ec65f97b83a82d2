"""Calls users' functions, sync ones in a thread so that they hold up nothing else."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

# Concurrency is limited by runs and tasks; a full pool would count its queue against a task's timeout.
_POOL = ThreadPoolExecutor(max_workers=10_000, thread_name_prefix="smithers-task")


async def call_user_function(call: Callable[[], Any], threads: list[Future[Any]]) -> Any:
    """Run `call`, noting in `threads` any thread that may outlive a cancellation."""
    if inspect.iscoroutinefunction(call):
        return await call()
    thread = _POOL.submit(contextvars.copy_context().run, _guarded, call)
    threads.append(thread)
    result = await asyncio.wrap_future(thread)
    return await result if inspect.isawaitable(result) else result


def _guarded(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except StopIteration as error:
        # An asyncio future cannot carry this one, and would never complete.
        raise RuntimeError("the function raised StopIteration") from error
