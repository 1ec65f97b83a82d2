"""A gateway in this process, with a scripted server behind it."""

import socket
import sys

import pycurl
import pytest
import pytest_asyncio
from provider import Provider
from wire_formats import FORMATS, redirect_all

from smithers_tui.engine.agents import gateway, health
from smithers_tui.engine.agents.endpoints import Endpoint

_watching = []


def _only_loopback(event, arguments):
    """Records every contact, and stops any that would leave this machine before it starts."""
    if _watching and event in ("socket.getaddrinfo", "socket.connect"):
        address = tuple(arguments[:2] if event == "socket.getaddrinfo" else arguments[1][:2])
        _watching[-1].contacts.append(address)
        if address[0] != "127.0.0.1":
            raise PermissionError(f"a test may not contact {address}")


sys.addaudithook(_only_loopback)


class _WatchedCurl(pycurl.Curl):
    """libcurl's sockets raise no audit event of their own."""

    def __init__(self):
        super().__init__()
        self.setopt(pycurl.OPENSOCKETFUNCTION, _open_socket)


def _open_socket(_purpose, address):
    _only_loopback("socket.connect", (None, address.addr))
    return socket.socket(address.family, address.socktype, address.protocol)


class Caller:
    """A gateway, its meter, and the server behind one endpoint."""

    def __init__(self, wire, server):
        self.wire, self.server, self.charged = wire, server, []
        self.gateway = gateway.Gateway({}, self)
        self.endpoint = Endpoint(wire.model) if wire.base else Endpoint(wire.model, server.url, wire.key)

    async def permit(self, purpose):
        return True

    def throttled(self):
        return False

    def charge(self, purpose, spend):
        self.charged.append(spend)

    async def ask(self, hints=None, history=(), timeout=60, **settings):
        request = {"messages": [{"role": "user", "content": "Hello"}, *history], **settings}
        return await self.gateway.complete(self.endpoint, request, hints or {}, timeout, "workflow")

    def move_to(self, origin, monkeypatch):
        if self.wire.base:
            monkeypatch.setenv(self.wire.base, origin + self.wire.suffix)
        else:
            self.endpoint = self.endpoint._replace(base_url=origin)

    async def fails(self, kind, *answers, **options):
        """The error's code, and how many requests it took."""
        self.server.requests.clear()
        self.gateway.forget_outages()
        self.server.script(*answers)
        with pytest.raises(kind) as raised:
            await self.ask(**options)
        self.error = raised.value
        return raised.value.code, len(self.server.requests)


@pytest.fixture
def server(monkeypatch):
    server = Provider()
    server.contacts = []
    _watching.append(server)
    redirect_all(monkeypatch, server)
    monkeypatch.setattr(pycurl, "Curl", _WatchedCurl)
    monkeypatch.setattr(health, "BACKOFF_SECONDS", (0, 0, 0, 0))
    yield server
    server.close()
    _watching.clear()
    assert {host for host, _ in server.contacts} <= {"127.0.0.1"}


def callers(*names):
    """A fixture that gives a `Caller` for each of these wire formats in turn."""

    @pytest_asyncio.fixture(params=names, loop_scope="module")
    async def fixture(request, server):
        caller = Caller(FORMATS[request.param], server)
        yield caller
        await caller.gateway.close()

    return fixture
