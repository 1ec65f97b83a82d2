"""The gateway against each provider's own wire format, in this process."""

import asyncio
import gzip
import json
import socket

import calling
import pytest
from calling import Caller
from provider import Response
from pydantic import BaseModel
from wire_formats import FORMATS, key_of

from smithers_tui.engine import limits
from smithers_tui.engine.agents import gateway
from smithers_tui.engine.agents.conversation import Output
from smithers_tui.engine.agents.endpoints import Endpoint
from smithers_tui.engine.agents.prices import price_of
from smithers_tui.engine.errors import ProviderFault, RunError
from smithers_tui.engine.suite.judge import HINTS

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.filterwarnings("ignore")]
server = calling.server
caller = calling.callers(*FORMATS)
# For what happens beneath the wire format: libcurl, the openai SDK, and litellm's own client.
client = calling.callers("direct", "openai", "anthropic")


class Triage(BaseModel):
    category: str
    amount: float = 0


async def test_text_tokens_cost_and_only_its_own_key(caller, server, monkeypatch):
    wire = caller.wire
    monkeypatch.setenv(wire.key, f"{key_of(wire.key)}\n")
    server.script(wire.text("Hi there"))
    call = await caller.ask()
    (request,) = server.requests
    assert (call.reply, call.cut_off, request.path, wire.prompt(request)) == ("Hi there", False, wire.path, "Hello")
    assert request.headers[wire.header].removeprefix("Bearer ") == key_of(wire.key)
    assert str(request).count("sk-") == 1
    assert set(server.contacts) == {("127.0.0.1", server.server_port)}
    assert call.usage[:3] == (1, 10, 5) and caller.charged == [call.usage]
    if price := price_of(caller.endpoint, {}):
        assert call.usage.cost_usd == pytest.approx((10 * price.input + 5 * price.output) / 1e6) != 0
    else:
        assert call.usage.cost_usd is None and not wire.base


async def test_structured_output(caller, server):
    output = Output(Triage)
    server.script(caller.wire.text('{"category": "bug"}'))
    assert output.read(await caller.ask(output.hints)) == Triage(category="bug")
    assert "category" in json.dumps(caller.wire.schema(server.requests[0]))
    assert output.hints == Output(Triage).hints


async def test_a_tool_call_goes_back_with_its_result_and_its_thinking(caller, server):
    parameters = {"type": "object", "properties": {"order": {"type": "integer"}}}
    tools = [{"type": "function", "function": {"name": "find", "description": "Find.", "parameters": parameters}}]
    server.script(caller.wire.tool_call("find", {"order": 7}), caller.wire.text("Shipped"))
    asked = (await caller.ask(tools=tools)).tool_request
    (wanted,) = asked["tool_calls"]
    assert (wanted["function"]["name"], json.loads(wanted["function"]["arguments"])) == ("find", {"order": 7})
    result = {"role": "tool", "tool_call_id": wanted["id"], "content": "in transit"}
    assert (await caller.ask(history=[asked, result], tools=tools)).reply == "Shipped"
    assert "in transit" in str(server.requests[1].body) and "SIGNED" in str(server.requests[1].body)
    server.script(caller.wire.text(None))
    assert (await caller.ask(history=[asked, result], tools=tools)).reply == ""
    assert await caller.fails(ProviderFault, Response({}), history=[asked, result], tools=tools) == ("BAD_REPLY", 5)


async def test_faults_that_a_retry_cannot_mend_cost_one_request(caller):
    wire, key = caller.wire, key_of(caller.wire.key)
    assert await caller.fails(ProviderFault, wire.bad_key(f"Bad key {key}.")) == ("KEY_REJECTED", 1)
    assert "Bad key [redacted]" in str(caller.error) and caller.error.__context__ is None
    assert await caller.fails(ProviderFault, wire.error(403, "No.")) == ("KEY_REJECTED", 1)
    assert await caller.fails(ProviderFault, wire.error(404, "No such model.")) == ("MODEL_NOT_FOUND", 1)
    assert await caller.fails(ProviderFault, wire.error(402, "Pay.")) == ("ACCOUNT_REFUSED", 1)
    assert await caller.fails(ProviderFault, wire.error(429, "Later.", **{"retry-after": "3600"})) == (
        "RATE_LIMITED",
        1,
    )
    assert (await caller.fails(ProviderFault, wire.no_credit()))[0] == "ACCOUNT_REFUSED"


async def test_other_faults_get_five_requests_and_no_more(caller):
    wire = caller.wire
    assert await caller.fails(ProviderFault, wire.error(429, "Slow down.")) == ("RATE_LIMITED", 5)
    assert await caller.fails(ProviderFault, wire.error(529, "Overloaded.")) == ("PROVIDER_DOWN", 5)
    assert await caller.fails(ProviderFault, wire.text(None)) == ("BAD_REPLY", 5)


async def test_a_broken_exchange_is_named_and_litellm_adds_no_tries(client, monkeypatch):
    monkeypatch.setattr(calling.health, "BACKOFF_SECONDS", (0,))
    for answer, code in (
        (Response(status=0), "CONNECTION_RESET"),
        (Response("<html>Bad gateway</html>", 502), "PROVIDER_DOWN"),
        (Response(status=408), "PROVIDER_DOWN"),
        (Response(status=409), "PROVIDER_DOWN"),
        (Response("<html>Plain HTTP on a TLS port</html>", 400), "BAD_REPLY"),
        (Response('{"half', headers={"content-length": 99, "connection": "close"}), "CONNECTION_RESET"),
        (Response("<html>Sign in</html>", headers={"content-type": "text/html"}), "BAD_REPLY"),
        (Response(status=204), "BAD_REPLY"),
        (Response([]), "BAD_REPLY"),
        (Response({"error": {"message": "Upstream failed."}}), "BAD_REPLY"),
        (Response({"type": "error", "error": {"type": "overloaded_error"}}), "PROVIDER_DOWN"),
    ):
        assert await client.fails(ProviderFault, answer) == (code, 2), answer


async def test_a_reply_past_the_limit_is_refused_however_it_is_packed(client, server, monkeypatch):
    monkeypatch.setattr(limits, "VALUE_BYTES", 1_000_000)
    packed = {"content-encoding": "gzip"}
    server.script(Response(gzip.compress(json.dumps(client.wire.text("a" * 900_000).body).encode()), headers=packed))
    assert len((await client.ask()).reply) == 900_000
    for answer in (client.wire.text("a" * 1_000_000), Response(gzip.compress(bytes(3_000_000)), 500, packed)):
        assert await client.fails(ProviderFault, answer) == ("REPLY_TOO_LARGE", 1)


async def test_a_refused_connection_and_a_server_that_never_answers(client, server, monkeypatch):
    server.answer = server.hang
    with pytest.raises(ProviderFault) as raised:
        await client.ask(timeout=0.05)
    assert raised.value.code == "PROVIDER_TIMEOUT"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client.move_to(f"http://127.0.0.1:{closed.getsockname()[1]}", monkeypatch)
        assert (await client.fails(ProviderFault, "unused"))[0] == "CONNECTION_REFUSED"
        assert server.contacts.count(closed.getsockname()) == 5


async def test_a_server_that_does_not_speak_tls(client, monkeypatch):
    plain = await asyncio.start_server(lambda _, writer: writer.write(b"HTTP/1.1 400 No\r\n\r\n"), "127.0.0.1", 0)
    client.move_to(f"https://127.0.0.1:{plain.sockets[0].getsockname()[1]}", monkeypatch)
    assert (await client.fails(ProviderFault, "unused"))[0] == "TLS_FAILED"
    plain.close()


async def test_retry_after_is_waited_for(caller, server, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(gateway, "asyncio", type("Clock", (), {"sleep": sleep}))
    server.script(caller.wire.error(429, "Slow down.", **{"retry-after": "50"}), caller.wire.text("ok"))
    assert (await caller.ask()).reply == "ok"
    assert 25 < max(waits) <= 50


async def test_what_the_model_or_the_request_did_is_a_real_failure(caller, server):
    wire = caller.wire
    assert await caller.fails(RunError, wire.refusal()) == ("MODEL_REFUSED", 1)
    assert await caller.fails(RunError, wire.text(None, cut_off=True)) == ("REPLY_CUT_OFF", 1)
    assert await caller.fails(RunError, wire.text("", cut_off=True)) == ("REPLY_CUT_OFF", 1)
    assert (await caller.fails(RunError, wire.error(400, "Too long."), wire.text("OK")))[0] == "REQUEST_REJECTED"
    assert "Too long." in str(caller.error)
    server.script(wire.text("Half a sen", cut_off=True))
    assert (await caller.ask())[1:3] == ("Half a sen", True)


async def test_a_setting_that_we_added_is_dropped_when_rejected(caller, server):
    wire = caller.wire
    server.answer = lambda request: wire.error(400, "Unsupported.") if wire.schema(request) else wire.text("ok")
    assert (await caller.ask(HINTS)).reply == "ok"
    server.requests.clear()
    assert ((await caller.ask(HINTS)).reply, len(server.requests)) == ("ok", 1)
    server.answer = lambda request: wire.error(500, "Crashed.") if wire.schema(request) else wire.text("ok")
    assert (await caller.ask(Output(Triage).hints)).reply == "ok"


async def test_the_judge_keeps_its_schema_where_the_temperature_is_fixed(caller, server):
    server.script(caller.wire.text("ok"))
    await caller.ask(HINTS)
    assert caller.wire.schema(server.requests[-1])


async def test_a_redirect_is_not_followed(client, server):
    moved = Response(status=307, headers={"location": f"{server.origin}/elsewhere"})
    assert await client.fails(ProviderFault, moved) == ("MODEL_NOT_FOUND", 1)


async def test_a_base_url_gets_no_providers_key(caller, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", key_of("token"))
    caller.endpoint = Endpoint(caller.wire.model, server.origin + caller.wire.suffix)
    server.script(caller.wire.text("ok"))
    assert (await caller.ask()).usage.cost_usd is None
    assert "sk-" not in str(server.requests)


@pytest.mark.parametrize("name", ["groq", "deepseek", "xai", "openrouter", "together_ai", "sambanova"])
async def test_any_providers_missing_key_is_named_and_no_other_key_stands_in(server, monkeypatch, name):
    monkeypatch.setenv(f"{name.upper()}_API_BASE", server.url)
    caller = Caller(FORMATS["openai"], server)
    caller.endpoint = Endpoint(f"{name}/some-model")
    code, _ = await caller.fails(ProviderFault, Response({"error": {"message": "No key."}}, 401))
    assert code in ("KEY_MISSING", "KEY_REJECTED") and "sk-" not in str(server.requests)
    assert f"{name.upper()}_API_KEY".replace("_AI_", "AI_") in caller.error.remedy
    monkeypatch.setenv(f"{name.upper()}_API_KEY", key_of(name))
    server.script("ok")
    assert (await caller.ask()).reply == "ok"
    assert server.requests[-1].headers["authorization"] == f"Bearer {key_of(name)}"


async def test_an_older_claude_gives_its_structured_output_as_a_tool_call(server):
    wire, output = FORMATS["anthropic"], Output(Triage)
    caller = Caller(wire, server)
    caller.endpoint = Endpoint("anthropic/claude-3-haiku-20240307")
    server.answer = lambda request: wire.tool_call(request.body["tools"][0]["name"], {"category": "bug"})
    call = await caller.ask(output.hints)
    assert (output.read(call), call.tool_request) == (Triage(category="bug"), None)
