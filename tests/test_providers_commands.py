"""Which model is called with which key, and what `smithers eval` makes of a provider's faults."""

import json
import shutil
import sqlite3
import ssl
import subprocess
from contextlib import closing

import pytest
from provider import Provider, Response
from wire_formats import FORMATS, key_of, redirect_all

from smithers_tui.engine.agents.endpoints import (
    COMPATIBLE,
    Endpoint,
    ModelChoice,
    ModelSettings,
    agent_endpoint,
    role_endpoint,
)
from smithers_tui.engine.agents.models import Models
from smithers_tui.engine.agents.roles import role_agent
from smithers_tui.engine.errors import InvalidInput

LOCAL, OTHER = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"
ASK = """
ask = Task("ask", agent=AGENT, prompt="{{ text }}")
@workflow
async def flow(text="Hello"):
    await ask(text=text)
"""


def asking(project, agent):
    project.workflow(ASK.replace("AGENT", agent))


@pytest.mark.parametrize(
    ("agent", "environment", "toml", "flag", "expected"),
    [
        ((), {}, ("a/toml",), None, ("a/toml",)),
        ((), {"MODEL": "a/env"}, ("a/toml",), None, ("a/env",)),
        ((), {"MODEL": "m", "BASE_URL": LOCAL, "API_KEY": "k"}, (), None, ("m", LOCAL, "SMITHERS_API_KEY")),
        ((), {"BASE_URL": LOCAL}, ("openai/m", OTHER, "TOML_KEY"), None, ("openai/m", LOCAL)),
        ((), {"MODEL": "anthropic/m"}, ("openai/m", OTHER, "TOML_KEY"), None, ("anthropic/m",)),
        (("openai/own",), {"MODEL": "openai/m", "BASE_URL": LOCAL}, (), None, ("openai/own",)),
        ((None, OTHER), {"MODEL": "m", "BASE_URL": LOCAL, "API_KEY": "k"}, (), None, ("m", OTHER)),
        ((None, None, "OPENAI_API_KEY"), {"MODEL": "m", "BASE_URL": LOCAL}, (), None, ("m", LOCAL)),
        ((None, None, "MINE"), {"MODEL": "m", "BASE_URL": LOCAL}, (), None, ("m", LOCAL, "MINE")),
        (("anthropic/own",), {"MODEL": "m", "BASE_URL": LOCAL}, (), "openai/x", ("openai/x", LOCAL)),
        (("openai/own", OTHER, "MINE"), {}, (), "openai/x", ("openai/x", OTHER, "MINE")),
        (("openai/own", OTHER, "MINE"), {}, (), "anthropic/x", ("anthropic/x",)),
        (("openai/own", None, "MINE"), {}, (), "openai/x", ("openai/x", None, "MINE")),
        (("openai/own", None, "MINE"), {}, (), "gemini/x", ("gemini/x",)),
        (("openai/own", None, "MINE"), {"BASE_URL": LOCAL}, (), "openai/x", ("openai/x", LOCAL)),
    ],
)
def test_an_agents_endpoint(monkeypatch, agent, environment, toml, flag, expected):
    for name, value in environment.items():
        monkeypatch.setenv(f"SMITHERS_{name}", value)
    assert agent_endpoint(ModelChoice(*agent), ModelSettings(ModelChoice(*toml), flag)) == Endpoint(*expected)


@pytest.mark.parametrize(
    ("names", "model"),
    [
        ("openai openai-api openai-sdk codex", "openai/gpt-5.6-luna"),
        ("anthropic anthropic-api anthropic-sdk claude claude-code", "anthropic/claude-fable-5"),
        ("gemini gemini-api antigravity", "gemini/gemini-3.5-flash"),
        ("cerebras", "cerebras/zai-glm-4.7"),
        ("moonshot kimi", "moonshot/kimi-k2.7-code"),
    ],
)
def test_judge_providers_have_default_models_and_never_the_workflows_base_url(monkeypatch, tmp_path, names, model):
    monkeypatch.setenv("PATH", str(tmp_path))
    models, own = Models(ModelSettings(), None), Endpoint("openai/own", LOCAL, "MINE")
    for name in names.split():
        assert role_agent(models, "judge", name, None, own).endpoint == Endpoint(model)
        assert role_agent(models, "judge", name, "big", own).endpoint == Endpoint(f"{model.split('/')[0]}/big")


def test_compatible_and_other_judge_providers(monkeypatch):
    own = Endpoint("own", LOCAL, "MINE")
    assert role_endpoint("judge", None, None, own) == own
    assert role_endpoint("judge", None, "big", own) == Endpoint("openai/big", LOCAL, "MINE")
    assert role_endpoint("judge", None, "gemini/big", own) == Endpoint("gemini/big")
    assert role_endpoint("judge", "groq", "meta/big", own) == Endpoint("groq/meta/big")
    with pytest.raises(InvalidInput, match="pass --judge-model"):
        role_endpoint("judge", "groq", None, own)
    with pytest.raises(InvalidInput, match="SMITHERS_JUDGE_BASE_URL"):
        role_endpoint("judge", "openai-compatible", "big", own)
    monkeypatch.setenv("SMITHERS_JUDGE_BASE_URL", OTHER)
    assert role_endpoint("judge", "pi", None, own) == Endpoint("openai/own", OTHER)
    monkeypatch.setenv("SMITHERS_JUDGE_API_KEY", "k")
    assert COMPATIBLE == ("openai-compatible", "amp", "forge", "opencode", "pi")
    assert role_endpoint("judge", "amp", "big", own) == Endpoint("openai/big", OTHER, "SMITHERS_JUDGE_API_KEY")


def test_a_suite_through_litellm_with_a_judge_of_another_provider_and_a_leaky_401(project, monkeypatch):
    server, claude, gemini = Provider(), FORMATS["anthropic"], FORMATS["gemini"]
    redirect_all(monkeypatch, server)

    def answer(request):
        if "generateContent" in request.path:
            return gemini.text('{"score": 0.9, "reason": "polite"}')
        rejected = claude.prompt(request) == "leak"
        return claude.bad_key(f"Bad key {request.headers['x-api-key']}") if rejected else claude.text("Good day")

    server.answer = answer
    asking(project, f'Agent("{claude.model}")')
    project.cases({"id": "fine", "judge": {"instructions": "Polite."}}, {"id": "leak", "input": {"text": "leak"}})
    result = project.eval("--judge-provider", "gemini", "--log")
    server.close()
    assert (result.code, result.verdicts) == (5, {"fine": "pass", "leak": "inconclusive"})
    assert result.report["costUsd"] > 0 and "Bad key [redacted]" in result.out
    assert key_of(claude.key) not in result.out + result.err + project.stored_bytes().decode(errors="replace")


def test_a_key_in_a_401_is_kept_nowhere(project, provider):
    project.write(".env", "MINE=hunter2\n")
    asking(project, f'Agent("openai/m", base_url="{provider.url}", api_key_env="MINE")')
    project.cases({"expected": {"status": "failed"}})
    provider.answer = lambda request: Response({"error": f"Bad: {request.headers['authorization']}"}, 401)
    result = project.cli("eval", "flow.py", "--cases", "evals/smoke.jsonl", "--log")
    assert result.code == 5 and "Check MINE" in result.out + result.err
    assert "hunter2" not in result.out + result.err + project.stored_bytes().decode(errors="replace")


def test_a_missing_key_is_inconclusive_with_its_remedy(project):
    asking(project, 'Agent("moonshot/kimi-k2.7-code")')
    project.cases({"expected": {"status": "failed"}})
    result = project.eval()
    assert result.code == 5 and "Set MOONSHOT_API_KEY in the environment" in result.out


def test_other_providers_are_checked_before_the_run(project, monkeypatch):
    monkeypatch.setenv("GROQ_API_BASE", LOCAL)
    asking(project, 'Agent("groq/some-model")')
    project.cases({})
    result = project.eval()
    assert result.code == 5 and "Set GROQ_API_KEY in the environment" in result.out
    result = project.eval("--agent-model", "nobody/some-model")
    assert result.code == 4 and "No provider serves" in result.json["message"]


def test_a_dead_endpoint_gets_a_bounded_number_of_requests_however_many_cases(project, provider):
    asking(project, "Agent()")
    project.cases(*[{"id": n} for n in range(60)])
    provider.script(Response(status=503))
    result = project.eval("-j", 5)
    assert (result.code, set(result.verdicts.values())) == (5, {"inconclusive"})
    assert len(provider.requests) < 45


@pytest.mark.parametrize(("timeout", "flags"), [(0.1, ()), (0.5, ("--timeout", 0.45))])
def test_a_server_that_never_answers_costs_a_suite_one_timeout_and_has_one_cause(project, provider, timeout, flags):
    asking(project, f"Agent(timeout={timeout})")
    project.cases(*[{"id": n} for n in range(40)])
    provider.answer = provider.hang
    result = project.eval(*flags)
    assert (result.code, {each["fault"]["code"] for each in result.results.values()}) == (5, {"PROVIDER_TIMEOUT"})
    assert len(provider.requests) < 20


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_certificate_is_trusted_only_once_the_projects_env_file_names_it(project, monkeypatch):
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    naming = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), *naming.split()], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with closing(Provider(tls)) as server:
        asking(project, f'Agent("openai/m", base_url="{server.url}")')
        project.cases({})
        assert project.eval().only["fault"]["code"] == "TLS_FAILED"
        project.write(".env", "SSL_CERT_FILE=cert.pem")
        assert project.eval().code == 0


def test_agent_model_overrides_agents_but_not_a_declared_judge(project, provider):
    declared = f'@workflow(judge=Agent("openai/strict", instructions="Be harsh.", base_url="{provider.url}"))'
    project.workflow(ASK.replace("AGENT", 'Agent("gemini/own")').replace("@workflow", declared))
    project.cases({"judge": {"instructions": "Polite."}})
    provider.script("Good day", {"score": 1, "reason": "yes"})
    assert project.eval("--agent-model", "openai/trial").code == 0
    assert [request.model for request in provider.requests] == ["trial", "strict"]
    system, _question = provider.requests[1].body["messages"]
    assert system["content"].startswith("Be harsh.\n\nYou grade")


def with_fallback(project, provider, first):
    asking(project, f'Agent("openai/first", base_url="{provider.url}", fallback=Agent())')
    project.cases({"expected": {"output": {"ask": [{"text": "Hello"}]}}})
    provider.answer = lambda request: first if request.model == "first" else request.prompt


OUT_OF_CREDIT = FORMATS["direct"].no_credit()


@pytest.mark.parametrize("first", [OUT_OF_CREDIT, FORMATS["direct"].refusal()])
def test_a_fallback_answers_and_the_journal_says_why(project, provider, first):
    with_fallback(project, provider, first)
    assert project.eval().code == 0
    (row,) = sqlite3.connect(".smithers/store/smithers.db").execute("select calls_json from attempts")
    failed, answered = json.loads(row[0])
    assert "openai/first" in failed["error"] and answered["model"].startswith("openai/test")


def test_a_fallback_does_not_hide_a_model_that_was_never_set_up(project, provider):
    with_fallback(project, provider, Response(status=401))
    result = project.eval()
    assert (result.code, result.only["status"]) == (5, "finished")


def test_a_fallback_that_runs_out_of_time_is_not_excused_by_the_first_agents_provider(project, provider):
    asking(project, "Agent(fallback=FunctionAgent(lambda prompt: time.sleep(60)))")
    project.cases({})
    provider.script(FORMATS["direct"].refusal())
    assert project.eval("--timeout", 1).code == 1


def test_a_fallback_that_fails_after_a_fault_proves_nothing(project, provider):
    with_fallback(project, provider, None)
    provider.script(OUT_OF_CREDIT, FORMATS["direct"].refusal())
    assert project.eval().code == 5
    provider.script(FORMATS["direct"].refusal())
    assert project.eval().code == 1
