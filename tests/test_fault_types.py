"""Which exceptions of a workflow's own libraries are harness faults."""

import asyncio
import subprocess
import urllib.request

import aiohttp
import botocore.exceptions
import pytest

from smithers_tui.engine.workflow.faults import fault_of


async def code_of(action):
    with pytest.raises(Exception) as raised:
        await action()
    return (fault := fault_of(raised.value)) and fault.code


async def test_a_service_that_times_out_is_a_fault_and_a_workflows_own_deadline_is_not(provider):
    provider.answer = provider.hang

    async def with_aiohttp():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(0.02)) as session:
            await session.post(provider.url, data="{}")

    async def with_urllib():
        urllib.request.urlopen(provider.url, b"{}", timeout=0.02)

    assert await code_of(with_aiohttp) == await code_of(with_urllib) == "CONNECTION_FAILED"
    assert await code_of(lambda: asyncio.wait_for(asyncio.Event().wait(), 0.001)) is None


async def test_a_missing_program_is_a_fault_and_a_missing_folder_is_not(tmp_path):
    assert await code_of(lambda: subprocess.run([tmp_path / "gone"], cwd=tmp_path)) == "PROGRAM_MISSING"
    assert await code_of(lambda: subprocess.run(["true"], cwd=tmp_path / "gone")) is None


@pytest.mark.parametrize(("status", "code"), [(429, "RATE_LIMITED"), (503, "PROVIDER_DOWN"), (400, None)])
def test_botocore(status, code):
    fault = fault_of(botocore.exceptions.ClientError({"ResponseMetadata": {"HTTPStatusCode": status}}, "Converse"))
    assert (fault and fault.code) == code
