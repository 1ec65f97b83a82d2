"""The least that our libraries can do: one process that validates, renders, commits each task, and writes a report."""

import asyncio
import json
import os
import sqlite3
import sys
from pathlib import Path

import aiohttp
from jinja2.sandbox import SandboxedEnvironment
from pydantic import BaseModel


class Case(BaseModel):
    text: str


async def main(cases, at_once):
    url, report = f"{os.environ['OPENAI_BASE_URL']}/chat/completions", []
    pending = iter([Case(text=f"t{number}") for number in range(cases)])
    prompt = SandboxedEnvironment().from_string("Classify this ticket: {{ text }}")
    store = sqlite3.connect("journal.db", isolation_level=None)
    store.executescript("pragma journal_mode = wal; pragma synchronous = normal; create table tasks (sent, reply)")
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def work():
            for case in pending:
                text = case.text
                for _ in range(3):
                    sent = prompt.render(text=text)
                    body = {"model": os.environ["BENCH_MODEL"], "messages": [{"role": "user", "content": sent}]}
                    async with session.post(url, json=body) as response:
                        text = (await response.json())["choices"][0]["message"]["content"]
                    store.execute("insert into tasks values (?, ?)", (sent, text))
                assert text == case.text
                report.append({"input": case.text, "output": text, "passed": True})

        await asyncio.gather(*(work() for _ in range(at_once)))
    Path("report.json").write_text(json.dumps(report, indent=2))


asyncio.run(main(*map(int, sys.argv[1:])))
