"""The direct send: one POST to a server that speaks the OpenAI chat format."""

import json
import math
from functools import cache
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass

from smithers_tui.engine.agents.certificates import loaded_on_first_use
from smithers_tui.engine.agents.endpoints import Endpoint
from smithers_tui.engine.agents.sending import (
    CONNECT_SECONDS,
    Sent,
    connection_error,
    read_body,
    receive,
    timeout_error,
)

with loaded_on_first_use():
    import aiohttp
from yarl import URL

_NOT_IN_BODY = ("extra_headers", "extra_body")


class DirectSend:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )

    async def send(self, endpoint: Endpoint, request: dict[str, Any], timeout: float) -> Sent:
        url, proxy = _route(endpoint.base_url)
        body = {name: value for name, value in request.items() if name not in _NOT_IN_BODY and value is not None}
        body |= {"model": endpoint.model.removeprefix("openai/"), **(request.get("extra_body") or {})}
        headers = {"content-type": "application/json", **(request.get("extra_headers") or {})}
        if key := endpoint.key:
            headers["authorization"] = f"Bearer {key}"
        limits = aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_SECONDS, ceil_threshold=math.inf)
        try:
            async with self._session.post(
                url, data=json.dumps(body).encode(), headers=headers, timeout=limits, proxy=proxy, allow_redirects=False
            ) as response:
                data = await receive(response.content.iter_any())
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise connection_error(error, reached=False) from None
        except TimeoutError:
            raise timeout_error(timeout) from None
        except (aiohttp.ClientError, OSError) as error:
            raise connection_error(error, reached=True) from None
        return Sent(read_body(response.status, response.headers, data))

    async def close(self) -> None:
        await self._session.close()


@cache
def _route(base_url: str) -> tuple[URL, str | None]:
    base = URL(base_url)
    url = (base / "chat/completions").with_query(base.query)
    host, proxy = url.host or "", getproxies_environment().get(url.scheme)
    local = host in ("localhost", "::1") or host.startswith("127.")
    return url, None if local or not proxy or proxy_bypass(host) else proxy
