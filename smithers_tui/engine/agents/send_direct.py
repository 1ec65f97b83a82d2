"""The direct send: one POST to a server that speaks the OpenAI chat format.

It goes through libcurl, which loads in a tenth of the time of a client that is written in Python.
"""

import asyncio
import json
import os
import socket
import ssl
from functools import cache
from string import punctuation
from typing import Any
from urllib.parse import quote, urlsplit

import pycurl

from smithers_tui.engine.agents.endpoints import Endpoint
from smithers_tui.engine.agents.sending import (
    CONNECT_SECONDS,
    Body,
    SendError,
    Sent,
    connection_error,
    read_body,
    timeout_error,
)

# libcurl counts looking up a name as connecting, and a resolver may wait 5 s before it asks its second server.
LOOKUP_SECONDS = 6.0
_NOT_IN_BODY = ("extra_headers", "extra_body")
# An empty header is one that libcurl must not add.
_HEADERS = {"content-type": "application/json", "user-agent": "smithers-tui", "expect": ""}
_ALWAYS = {pycurl.NOSIGNAL: 1, pycurl.ACCEPT_ENCODING: "", pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1}
_UNREACHED: dict[int, type[OSError]] = {
    **dict.fromkeys((pycurl.E_COULDNT_RESOLVE_HOST, pycurl.E_COULDNT_RESOLVE_PROXY), socket.gaierror),
    **dict.fromkeys(
        (pycurl.E_SSL_CONNECT_ERROR, pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_SSL_CACERT_BADFILE), ssl.SSLError
    ),
}


class DirectSend:
    def __init__(self) -> None:
        self._transfers = pycurl.AsyncCurlMulti()
        self._route = cache(_route)

    async def send(self, endpoint: Endpoint, request: dict[str, Any], timeout: float) -> Sent:
        curl, head, body = pycurl.Curl(), list[bytes](), Body()
        # Taking none of a chunk ends the transfer.
        listeners = {pycurl.HEADERFUNCTION: head.append, pycurl.WRITEFUNCTION: lambda data: len(data) * body.take(data)}
        for option, value in (self._route(endpoint.base_url) | _message(endpoint, request) | listeners).items():
            curl.setopt(option, value)
        try:
            async with asyncio.timeout(timeout):
                await self._transfers.perform(curl)
        except TimeoutError:
            raise timeout_error(timeout) from None
        except pycurl.error as error:
            if not body.overflows:
                raise _failure(curl, *error.args) from None
        fields = (line.decode("latin-1").partition(":") for line in head)
        headers = {name.lower(): value.strip() for name, _, value in fields}
        return Sent(read_body(curl.getinfo(pycurl.RESPONSE_CODE), headers, body.whole()))

    async def close(self) -> None:
        await self._transfers.aclose()


def _message(endpoint: Endpoint, request: dict[str, Any]) -> dict[int, Any]:
    body = {name: value for name, value in request.items() if name not in _NOT_IN_BODY and value is not None}
    body |= {"model": endpoint.model.removeprefix("openai/"), **(request.get("extra_body") or {})}
    headers = _HEADERS | {name.lower(): value for name, value in (request.get("extra_headers") or {}).items()}
    if key := endpoint.key:
        headers["authorization"] = f"Bearer {key}"
    lines = [f"{name}: {value}" for name, value in headers.items()]
    if not all(map(str.isprintable, lines)):
        raise ValueError("extra_headers holds a line break or a control character")
    return {pycurl.HTTPHEADER: [line.encode() for line in lines], pycurl.POSTFIELDS: json.dumps(body)}


def _route(base_url: str) -> dict[int, Any]:
    """libcurl follows no redirect, and leaves out the proxy for a host that `NO_PROXY` lists."""
    url = urlsplit(base_url)
    host, variable = url.hostname or "", f"{url.scheme}_proxy"
    local = host in ("localhost", "::1") or host.startswith("127.")
    return {
        **_ALWAYS,
        **(_authorities() if url.scheme == "https" else {}),
        pycurl.URL: url._replace(path=quote(f"{url.path.rstrip('/')}/chat/completions", punctuation)).geturl().encode(),
        pycurl.PROXY: b"" if local else os.fsencode(os.getenv(variable, os.getenv(variable.upper(), ""))),
        pycurl.CONNECTTIMEOUT_MS: round(1000 * (CONNECT_SECONDS + LOOKUP_SECONDS * (not local))),
    }


def _authorities() -> dict[int, Any]:
    """Those that Python trusts, which `SSL_CERT_FILE` and `SSL_CERT_DIR` change."""
    found = ssl.get_default_verify_paths()
    places = {pycurl.CAINFO: found.cafile, pycurl.CAPATH: found.capath}
    return {option: os.fsencode(path) for option, path in places.items() if path}


def _failure(curl: pycurl.Curl, code: int, message: str) -> SendError:
    if code not in (*_UNREACHED, pycurl.E_COULDNT_CONNECT) and curl.getinfo(pycurl.REQUEST_SIZE):
        return SendError("CONNECTION_RESET", f"the connection broke ({message})")
    cause = _UNREACHED[code]() if code in _UNREACHED else OSError(curl.getinfo(pycurl.OS_ERRNO), message)
    return connection_error(cause, reached=False)
