"""What particular providers and local servers send, and who is to blame for it."""

import asyncio
import json
import time
from contextlib import closing, suppress

import calling
import httpx
import pytest
from calling import Caller
from hypothesis import given
from hypothesis import strategies as st
from provider import Provider, Response, chat
from wire_formats import FORMATS

from smithers_tui.engine import secrets
from smithers_tui.engine.agents import health
from smithers_tui.engine.agents.endpoints import Endpoint, ModelSettings, Price
from smithers_tui.engine.agents.models import Models, PinnedAgent
from smithers_tui.engine.agents.reading import read_reply
from smithers_tui.engine.agents.sending import SendError, Sent, read_body, timeout_error
from smithers_tui.engine.errors import ProviderFault, RunError
from smithers_tui.engine.suite.budget import Budget
from smithers_tui.engine.suite.cases import Rubric
from smithers_tui.engine.suite.judge import HINTS, judge

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.filterwarnings("ignore")]
server = calling.server
caller = calling.callers("direct", "openai")
direct = calling.callers("direct")


def error(status, headers=None, /, **fields):
    return Response({"error": {"message": "No.", **fields}}, status, headers or {})


def choice(content, finish, **fields):
    reply = chat(content, finish)
    reply.body["choices"][0] |= fields
    return reply


def elsewhere(server, model, path=""):
    """A provider that litellm translates for, at a base URL."""
    caller = Caller(FORMATS["openai"], server)
    caller.endpoint = Endpoint(model, server.origin + path, "SMITHERS_API_KEY")
    return caller


async def test_a_typed_real_failure_costs_one_request_even_with_hints(caller):
    for answer, code in (
        (error(400, code="context_length_exceeded"), "REQUEST_REJECTED"),
        (error(400, code=400, type="exceed_context_size_error"), "REQUEST_REJECTED"),
        (error(413, type="request_too_large"), "REQUEST_REJECTED"),
        (error(400, code="content_filter", status=400), "MODEL_REFUSED"),
        (error(403, code=403, metadata={"reasons": ["violence"], "flagged_input": "..."}), "MODEL_REFUSED"),
        (chat("Half", "content_filter"), "MODEL_REFUSED"),
        (choice(None, "error", native_finish_reason="MALFORMED_FUNCTION_CALL"), "TOOL_CALL_INVALID"),
        (chat(None, "length", reasoning_content="Let me see"), "REPLY_CUT_OFF"),
        (chat("", "length", reasoning="Let me see"), "REPLY_CUT_OFF"),
        (chat("<think>It is billing, or", "length"), "REPLY_CUT_OFF"),
    ):
        assert await caller.fails(RunError, answer, hints=HINTS) == (code, 1), answer


async def test_a_fault_is_no_answer_and_no_real_failure_whatever_its_status(caller, monkeypatch):
    monkeypatch.setattr(health, "BACKOFF_SECONDS", (0,))
    for answer, code in (
        (error(200, code=429), "RATE_LIMITED"),
        (error(200, code=402), "ACCOUNT_REFUSED"),
        (error(413, code="rate_limit_exceeded"), "RATE_LIMITED"),
        (error(400, type="budget_exceeded"), "ACCOUNT_REFUSED"),
        (error(503, type="unavailable_error"), "PROVIDER_DOWN"),
        (choice("Half a sen", None, error={"code": 502, "message": "Gone."}), "PROVIDER_DOWN"),
        (chat("Half a sen", "error"), "BAD_REPLY"),
        (chat("Half a sen", "abort"), "BAD_REPLY"),
        (chat("", None), "BAD_REPLY"),
    ):
        assert (await caller.fails(ProviderFault, answer))[0] == code, answer


async def test_a_plain_400_is_real_only_if_a_blameless_request_works(caller, server):
    plain, route = error(400, code=400), {"extra_headers": {"x-team": "a"}}
    assert await caller.fails(RunError, plain, "OK", seed=1, **route) == ("REQUEST_REJECTED", 2)
    assert server.requests[1].headers["x-team"] == "a" and "seed" not in server.requests[1].body
    # A reasoning model may reject the blameless request's token limit, or use it up.
    assert await caller.fails(RunError, plain, plain, "OK") == ("REQUEST_REJECTED", 3)
    assert await caller.fails(RunError, plain, chat(None, "length")) == ("REQUEST_REJECTED", 2)
    assert (await caller.fails(ProviderFault, plain, error(503)))[0] == "PROVIDER_DOWN"
    assert await caller.fails(ProviderFault, plain) == ("ENDPOINT_REFUSED", 2)
    for _ in range(30):
        with pytest.raises(ProviderFault, match="even a two-word prompt"):
            await caller.ask()
    assert len(server.requests) < 15


async def test_a_model_that_rejects_system_messages_gets_their_text_in_the_prompt(caller, server):
    server.answer = lambda request: error(400) if request.body["messages"][0]["role"] == "system" else request.prompt
    request = {"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]}
    for _ in range(2):
        server.requests.clear()
        call = await caller.gateway.complete(caller.endpoint, request, HINTS, 60, "workflow")
        assert call.reply == "Be brief.\n\nHello" and "response_format" in server.requests[-1].body
    assert len(server.requests) == 1


async def test_a_judges_reply_is_read_alike_on_both_sends(caller, server):
    models, rubric = Models(ModelSettings(), caller), Rubric(instructions="Polite.", threshold=0)
    models.gateway = caller.gateway

    async def ruling(reply):
        server.script(reply)
        judgement = await judge(models, PinnedAgent(caller.endpoint), rubric, {"output": {}})
        assert judgement.passed == (judgement.fault is None)
        return None if judgement.fault else (judgement.score, judgement.reason)

    fenced = 'Well.\n```json\n{"score":0.9,"reason":"saw {a,} and [b, ]"}\n```'
    assert await ruling(fenced) == (0.9, "saw {a,} and [b, ]")
    for opening in ("<think>", ""):
        assert await ruling(opening + '{"score":1}?</think>{"score":0.2}') == (0.2, "")
    assert await ruling('{"score":"0.85"}') == (0.85, "")
    scores = (f'{{"score": {value}}}' for value in ("7", "-1", "true", "NaN"))
    for reply in (*scores, "null", "[]", "{}", "", '<think>{"score":1}</think>', chat('{"score": 1}', "length")):
        assert await ruling(reply) is None, reply


async def test_thinking_is_not_the_answer(caller, server):
    for sent, answer in (
        ("<think>A refund?</think>\n\nNo.", "No."),
        ("\n<think>A refund?</think>No.", "No."),
        ("Use <think>tags</think>.", "Use <think>tags</think>."),
        ("", ""),
    ):
        server.script(chat(sent))
        assert (await caller.ask()).reply == answer


async def test_thinking_that_only_the_total_counts_and_a_reply_with_no_counts_are_paid_for(direct, server):
    direct.gateway.prices = {direct.endpoint.model: Price(1e6, 1e6)}
    counted, uncounted = chat("Hi"), chat("Hi")
    counted.body["usage"]["total_tokens"] = 115
    del uncounted.body["usage"]
    server.script(counted, uncounted)
    assert (await direct.ask()).usage[1:4] == (10, 105, 115)
    budget = Budget(max_cost=1)
    budget.charge("workflow", (await direct.ask()).usage)
    assert budget.exhausted and budget.spent.cost_usd is None


async def test_azure(server):
    azure = elsewhere(server, "azure/my-deployment")
    server.script(error(429, {"retry-after-ms": "1", "retry-after": "3600"}), "Hi")
    assert (await azure.ask(api_version="2024-10-21")).reply == "Hi"
    assert await azure.fails(RunError, error(400, code="content_filter")) == ("MODEL_REFUSED", 1)
    assert await azure.fails(ProviderFault, error(404, code="DeploymentNotFound")) == ("MODEL_NOT_FOUND", 1)
    assert (await azure.fails(ProviderFault, error(400, code="OperationNotSupported")))[0] == "ENDPOINT_REFUSED"


async def test_bedrock(server, monkeypatch):
    def reply(stop, text="Hi"):
        message = {"role": "assistant", "content": [{"text": text}]}
        usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
        return Response({"output": {"message": message}, "stopReason": stop, "usage": usage})

    def failure(status, kind):
        return Response({"message": "No."}, status, {"x-amzn-ErrorType": f"{kind}Exception:http://internal/"})

    monkeypatch.setenv("AWS_REGION_NAME", "us-east-1")
    bedrock = elsewhere(server, "bedrock/converse/amazon.nova-pro-v1:0")
    server.script(reply("end_turn"), reply("model_context_window_exceeded"))
    assert [(await bedrock.ask())[1:3] for _ in range(2)] == [("Hi", False), ("Hi", True)]
    for kind, answer, code in (
        (RunError, reply("guardrail_intervened"), "MODEL_REFUSED"),
        (RunError, reply("malformed_tool_use"), "TOOL_CALL_INVALID"),
        (ProviderFault, failure(400, "ServiceQuotaExceeded"), "RATE_LIMITED"),
        (ProviderFault, failure(400, "Validation"), "ENDPOINT_REFUSED"),
    ):
        assert (await bedrock.fails(kind, answer))[0] == code


async def test_geminis_finish_reasons(server):
    gemini = Caller(FORMATS["gemini"], server)
    for reason, code in (("MALFORMED_FUNCTION_CALL", "TOOL_CALL_INVALID"), ("RECITATION", "MODEL_REFUSED")):
        assert await gemini.fails(RunError, gemini.wire.candidate([], reason)) == (code, 1)


async def test_a_reasoning_model_that_litellm_asks_through_the_responses_api(server):
    def reply(status, *output, **fields):
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        body = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5", "usage": usage, "error": None}
        return Response(
            body | {"status": status, "output": [{"type": "reasoning", "id": "r", "summary": []}, *output]} | fields
        )

    def said(**part):
        return {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]}

    bridge = elsewhere(server, "azure/responses/gpt-5")
    server.script(reply("completed", said(type="output_text", text="Hi", annotations=[])))
    assert (await bridge.ask()).reply == "Hi"
    for kind, answer, code in (
        (RunError, reply("incomplete", incomplete_details={"reason": "max_output_tokens"}), "REPLY_CUT_OFF"),
        (RunError, reply("completed", said(type="refusal", refusal="No.")), "MODEL_REFUSED"),
        (ProviderFault, reply("failed", error={"code": "server_error", "message": "Oops."}), "BAD_REPLY"),
    ):
        assert (await bridge.fails(kind, answer))[0] == code


async def test_at_a_base_url_litellm_looks_nothing_up_elsewhere(server, monkeypatch):
    done = {"model": "m", "done": True, "done_reason": "stop", "prompt_eval_count": 10, "eval_count": 5}
    server.script(Response({**done, "message": {"role": "assistant", "content": "Hi"}}))
    with closing(Provider()) as usual:
        usual.script(Response({}))
        monkeypatch.setenv("OLLAMA_API_BASE", usual.origin)
        assert (await elsewhere(server, "ollama_chat/my-model").ask(HINTS)).reply == "Hi"
        unfinished = Response({"model": "m", "done": False, "message": {"role": "assistant", "content": "H"}})
        assert (await elsewhere(server, "ollama_chat/my-model").fails(ProviderFault, unfinished))[0] == "BAD_REPLY"
    assert set(server.contacts) == {("127.0.0.1", server.server_port)}


async def test_hugging_face_is_contacted_only_for_its_own_models():
    from smithers_tui.engine.agents.send_litellm import is_detour

    hub = httpx.URL("https://huggingface.co/some/model")
    assert [is_detour(Endpoint(f"{name}/m"), hub) for name in ("watsonx", "huggingface")] == [True, False]


def stalling(caller, monkeypatch):
    """Requests that `caller.stalls` picks time out and the rest succeed, however busy the machine. Returns them all."""
    prompts = []

    async def send(endpoint, request, timeout):
        prompts.append(request["messages"][-1]["content"])
        if caller.stalls(request):
            await asyncio.sleep(timeout)
            raise timeout_error(timeout)
        return Sent(chat("Hi").body)

    monkeypatch.setattr(caller.gateway, "_send", send)
    return prompts


@pytest.mark.parametrize("patience", [None, 0.005])
async def test_a_server_that_answers_nothing_is_given_up_even_if_calls_are_cancelled(direct, monkeypatch, patience):
    prompts, direct.stalls, messages = stalling(direct, monkeypatch), lambda request: True, []
    while len(messages) < 50:
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(direct.ask(timeout=0.02), patience)
        except ProviderFault as fault:
            messages.append(str(fault))
    assert len(prompts) < 10 and "not even a two-word prompt" in messages[-1]
    # A more patient agent at the same endpoint is still sent, and its answer clears the way.
    direct.stalls = lambda request: False
    assert [(await direct.ask(timeout=timeout)).reply for timeout in (600, 0.02)] == ["Hi", "Hi"]


async def test_one_prompt_that_takes_too_long_does_not_condemn_its_server(direct, monkeypatch):
    prompts, direct.stalls = stalling(direct, monkeypatch), lambda request: "seed" in request
    with pytest.raises(ProviderFault, match=r"no reply within 0\.02 s"):
        await direct.ask(timeout=0.02, seed=1)
    assert (await direct.ask(timeout=0.02)).reply == "Hi"
    assert prompts == ["Hello", "Say OK."] * 2 + ["Hello"]


async def test_a_delay_may_be_in_milliseconds_a_date_or_googles_body(monkeypatch):
    def delay(headers, body=""):
        with pytest.raises(SendError) as raised:
            read_body(429, headers, body.encode())
        return raised.value.retry_after

    assert delay({}, json.dumps(FORMATS["gemini"].error(429, "", details=[{"retryDelay": "37s"}]).body)) == 37
    assert delay({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert delay({"retry-after-ms": "soon", "retry-after": "1"}) == 1
    for date in ("Fri, 01 Jan 2100 00:00:00 GMT", "Fri Jan  1 00:00:00 2100"):
        assert delay({"retry-after": date}) == pytest.approx(4102444800 - time.time(), abs=600)
    odd = ("soon", "-1", "nan", "", "1 Jan 99999999999999999999 00:00")
    assert [delay({"retry-after": text}) for text in odd] == [None, 0, 0, None, None]


KEYS = "choices message content finish_reason error code type text tool_calls function name arguments id refusal"
KEYS += " details metadata retryDelay provider_specific_fields native_finish_reason reasoning_content"
JUNK = st.recursive(
    st.sampled_from([None, True, 0, 400, float("nan"), "", "text", "length", "<think>", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
    max_leaves=6,
)


@given(st.sampled_from([200, 200, 200, 400, 429]), st.integers(0, 5), st.sampled_from(KEYS.split()), JUNK)
def test_any_reply_is_read_or_named(status, place, key, junk):
    body = FORMATS["direct"].tool_call("find", {}).body | {"error": {}}
    message = body["choices"][0]["message"]
    call = message["tool_calls"][0]
    (body, body["error"], body["choices"][0], message, call, call["function"])[place][key] = junk
    with suppress(SendError):
        reply = read_reply(read_body(status, {}, json.dumps(body).encode()), after_tools=False)
        assert status == 200 and isinstance(reply.text, str)


@pytest.mark.parametrize("variable", ["AWS_BEARER_TOKEN_BEDROCK", "GROQ_API_KEY_2"])
async def test_keys_with_unusual_names_are_masked(monkeypatch, variable):
    monkeypatch.setattr(secrets, "_secrets", {})
    monkeypatch.setenv(variable, "abc-0123456789")
    secrets.learn_environment()
    assert secrets.masked("Bad key abc-0123456789.") == f"Bad key [redacted {variable}]."
