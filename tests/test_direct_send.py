"""What the direct send asks of libcurl."""

import asyncio
import base64
import socket
from contextlib import closing

import calling
import pycurl
import pytest
from provider import Provider, Response

from smithers_tui.engine.agents import send_direct
from smithers_tui.engine.errors import ProviderFault

pytestmark = pytest.mark.asyncio(loop_scope="module")
server = calling.server
direct = calling.callers("direct")


def aim(caller, url):
    caller.endpoint = caller.endpoint._replace(base_url=url, api_key_env=None)


async def test_a_base_url_keeps_its_query_and_its_login(direct, server):
    aim(direct, f"http://user:p%40ss@127.0.0.1:{server.server_port}/v1/?api-version=1")
    await direct.ask()
    (request,) = server.requests
    assert request.path == "/v1/chat/completions?api-version=1"
    assert request.headers["authorization"] == f"Basic {base64.b64encode(b'user:p@ss').decode()}"


async def test_extra_headers_replace_ours_and_cannot_add_a_line(direct, server):
    await direct.ask(history=[{"role": "user", "content": "é" * 500_000}], extra_headers={"User-Agent": "mine"})
    (request,) = server.requests
    assert request.headers["user-agent"] == "mine" and "expect" not in request.headers
    assert request.body["messages"][1]["content"] == "é" * 500_000
    with pytest.raises(ValueError, match="line break"):
        await direct.ask(extra_headers={"x-one": "1\r\nx-two: 2"})
    assert len(server.requests) == 1


async def test_a_redirect_is_not_followed(direct):
    with closing(Provider()) as other:
        moved = Response(status=307, headers={"location": f"{other.url}/chat/completions"})
        assert await direct.fails(ProviderFault, moved) == ("MODEL_NOT_FOUND", 1)
        assert not other.requests


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
async def test_a_proxy_serves_all_but_loopback_and_the_hosts_that_are_left_out(direct, server, monkeypatch, variable):
    # libcurl takes these names for loopback, with no lookup. The servers listen on IPv4 alone.
    monkeypatch.setitem(send_direct._ALWAYS, pycurl.IPRESOLVE, pycurl.IPRESOLVE_V4)
    with closing(Provider()) as proxy:
        monkeypatch.setenv(variable, proxy.origin)
        monkeypatch.setenv("NO_PROXY", "near.localhost")
        for host in ("far.localhost", "near.localhost", "127.0.0.1"):
            aim(direct, f"http://{host}:{server.server_port}/v1")
            await direct.ask()
    assert [request.path for request in proxy.requests] == [
        f"http://far.localhost:{server.server_port}/v1/chat/completions"
    ]
    assert len(server.requests) == 2


async def test_a_kept_connection_that_closes_costs_no_try(direct, server, monkeypatch):
    monkeypatch.setattr(calling.health, "BACKOFF_SECONDS", ())
    server.script("first", Response(status=0), "second")
    assert [(await direct.ask()).reply for _ in range(2)] == ["first", "second"]
    assert len(server.contacts) == 2


async def test_a_handshake_that_is_cut_off_is_tried_again(direct, server):
    rude = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
    aim(direct, f"https://127.0.0.1:{rude.sockets[0].getsockname()[1]}")
    await direct.fails(ProviderFault, "unused")
    rude.close()
    assert len(server.contacts) == 5


async def test_a_call_that_is_given_up_hangs_up(direct):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        aim(direct, f"http://127.0.0.1:{silent.getsockname()[1]}")
        asking = asyncio.ensure_future(direct.ask())
        silent.settimeout(30)
        connection, _ = await asyncio.to_thread(silent.accept)
        with connection, connection.makefile("rb") as stream:
            connection.settimeout(30)
            assert (await asyncio.to_thread(stream.readline)).startswith(b"POST /chat/completions")
            asking.cancel()
            assert (await asyncio.to_thread(stream.read)).endswith(b"}")
