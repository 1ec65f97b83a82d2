"""The floor: the same requests from a plain aiohttp client, which stores and grades nothing."""

import asyncio
import os
import sys

import aiohttp


async def main(cases, at_once):
    url, pending = f"{os.environ['OPENAI_BASE_URL']}/chat/completions", iter(range(cases))
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def work():
            for number in pending:
                text = f"t{number}"
                for _ in range(3):
                    body = {"model": os.environ["BENCH_MODEL"], "messages": [{"role": "user", "content": text}]}
                    async with session.post(url, json=body) as response:
                        text = (await response.json())["choices"][0]["message"]["content"]
                assert text == f"t{number}"

        await asyncio.gather(*(work() for _ in range(at_once)))


asyncio.run(main(*map(int, sys.argv[1:])))
