"""Workflows that use tools, and ways to see what became of them."""

import json
import os
import sqlite3
import textwrap

from provider import chat

from smithers_tui.engine.workflow.records import Attempt

IMPORTS = "from smithers_tui.tools import *\n"


def in_a_task(project, body):
    """A workflow whose one task, `work`, has this body and the case's `arg`."""
    source = f"@task\nasync def work(arg):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
    project.workflow(f"{IMPORTS}{source}@workflow\nasync def flow(arg=None):\n    await work(arg)\n")


def with_args(project, **args):
    project.cases(*({"id": name, "input": {"arg": arg}} for name, arg in args.items()))


def outcomes(result):
    """By case: what `work` returned, else the code of its error."""
    return {
        name: case["error"]["code"]
        if "error" in case
        else next(v for k, v in reversed(case["output"]["work"][0].items()))
        for name, case in result.results.items()
    }


def calling(*calls):
    """A reply that asks for these tools, each a name and its arguments."""
    wanted = [
        {"id": f"c{n}", "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}}
        for n, (name, given) in enumerate(calls)
    ]
    return chat(None, "tool_calls", tool_calls=wanted)


def tool_results(request):
    return [message["content"] for message in request.body["messages"] if message["role"] == "tool"]


def attempts(project):
    connection = sqlite3.connect(project.root / ".smithers/store/smithers.db")
    return [
        Attempt(*row) for row in connection.execute(f"select {', '.join(Attempt._fields)} from attempts order by id")
    ]


def alive(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True
