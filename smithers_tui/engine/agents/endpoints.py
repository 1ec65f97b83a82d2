"""Which model is called, where, and with which key.

A provider's key is never sent to a base URL that was not configured for it: an endpoint with a base URL
uses only the variable named beside that URL.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from smithers_tui.engine.errors import InvalidInput


class Provider(NamedTuple):
    keys: tuple[str, ...]
    default_model: str
    aliases: tuple[str, ...]
    bare_names: tuple[str, ...] = ()


PROVIDERS = {
    "openai": Provider(
        ("OPENAI_API_KEY",), "gpt-5.6-luna", ("openai-api", "openai-sdk", "codex"), ("gpt-", "o1", "o3", "o4")
    ),
    "anthropic": Provider(
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "claude-fable-5",
        ("anthropic-api", "anthropic-sdk", "claude", "claude-code"),
        ("claude-",),
    ),
    "gemini": Provider(("GEMINI_API_KEY", "GOOGLE_API_KEY"), "gemini-3.5-flash", ("gemini-api", "antigravity")),
    "cerebras": Provider(("CEREBRAS_API_KEY",), "zai-glm-4.7", ()),
    "moonshot": Provider(("MOONSHOT_API_KEY",), "kimi-k2.7-code", ("kimi",)),
}
COMPATIBLE = ("openai-compatible", "amp", "forge", "opencode", "pi")


class ModelChoice(NamedTuple):
    """A model as a user gave it; any part may be left out."""

    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None


class Price(NamedTuple):
    """Dollars for a million tokens."""

    input: float
    output: float


class ModelSettings(NamedTuple):
    """What flags and `smithers.toml` say about models."""

    default: ModelChoice = ModelChoice()
    agent_model: str | None = None
    judge_provider: str | None = None
    judge_model: str | None = None
    prices: Mapping[str, Price] = {}


class Endpoint(NamedTuple):
    model: str
    base_url: str | None = None
    api_key_env: str | None = None

    @property
    def provider(self) -> str:
        return _provider_of(self.model, has_base_url=bool(self.base_url))

    @property
    def direct(self) -> bool:
        """One plain POST will do, with no need for litellm."""
        return bool(self.base_url) and self.provider == "openai"

    @property
    def key_variables(self) -> tuple[str, ...]:
        if self.api_key_env:
            return (self.api_key_env,)
        return PROVIDERS[self.provider].keys if not self.base_url and self.provider in PROVIDERS else ()

    @property
    def key(self) -> str | None:
        return next(filter(None, (os.environ.get(name, "").strip() for name in self.key_variables)), None)

    @property
    def missing_key(self) -> str | None:
        return self.key_variables[0] if self.key_variables and not self.key else None

    @property
    def address(self) -> tuple[str | None, ...]:
        """Everything that decides who answers, with the variables by which litellm is redirected."""
        prefix = self.provider.upper()
        redirects = () if self.base_url else (os.environ.get(f"{prefix}_{end}") for end in ("API_BASE", "BASE_URL"))
        return (self.model, self.base_url, *redirects)

    @property
    def label(self) -> str:
        """For people, without whatever credentials the URL holds."""
        return f"{self.model} at {urlsplit(self.base_url).netloc.rpartition('@')[2]}" if self.base_url else self.model


def _provider_of(model: str, *, has_base_url: bool = False) -> str:
    if "/" in model:
        return model.partition("/")[0]
    if has_base_url:
        return "openai"
    return next((name for name, provider in PROVIDERS.items() if model.startswith(provider.bare_names)), "")


def _endpoint(model: str, base_url: str | None = None, api_key_env: str | None = None) -> Endpoint:
    if base_url:
        try:
            parts = urlsplit(base_url)
            usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InvalidInput(f"The base URL of {model} is not a web address like http://127.0.0.1:11434/v1.")
        if "@" in parts.netloc and api_key_env:
            raise InvalidInput(f"The base URL of {model} holds a login, and {api_key_env} a key. Give only one.")
    return Endpoint(model, base_url or None, api_key_env)


def _if_set(variable: str) -> str | None:
    return variable if os.environ.get(variable) else None


def _default(settings: ModelSettings) -> ModelChoice:
    model, base_url = os.environ.get("SMITHERS_MODEL"), os.environ.get("SMITHERS_BASE_URL")
    if base_url:
        return ModelChoice(model or settings.default.model, base_url, _if_set("SMITHERS_API_KEY"))
    if model:
        return settings.default._replace(model=model) if _serves(settings.default, model) else ModelChoice(model)
    return settings.default


def _serves(choice: ModelChoice, model: str) -> bool:
    """Whether `model` belongs at the base URL that was set up for `choice`."""
    if not choice.base_url:
        return False
    wanted = _provider_of(model) or "openai"
    return wanted == _provider_of(choice.model or "openai/", has_base_url=True) or not choice.model


def agent_endpoint(choice: ModelChoice, settings: ModelSettings) -> Endpoint:
    default = _default(settings)
    if model := settings.agent_model:
        home = next((place for place in (default, choice) if _serves(place, model)), None)
        if home:
            return _endpoint(model, home.base_url, home.api_key_env)
        hosted = (place for place in (choice, default) if place.model and not place.base_url)
        keys = (place.api_key_env for place in hosted if _provider_of(place.model or "") == _provider_of(model))
        return Endpoint(model, None, next(filter(None, keys), None))
    if choice.model:
        return _endpoint(choice.model, choice.base_url, choice.api_key_env)
    if not default.model:
        raise InvalidInput(
            "An Agent has no model. Name one in the workflow, pass --agent-model, set SMITHERS_MODEL, "
            'or put model = "provider/name" in smithers.toml.'
        )
    if choice.base_url:
        return _endpoint(default.model, choice.base_url, choice.api_key_env)
    if default.base_url:
        hosted_key = any(choice.api_key_env in provider.keys for provider in PROVIDERS.values())
        return _endpoint(
            default.model, default.base_url, (not hosted_key and choice.api_key_env) or default.api_key_env
        )
    return Endpoint(default.model, None, choice.api_key_env or default.api_key_env)


def role_endpoint(role: str, provider: str | None, model: str | None, own: Endpoint | None) -> Endpoint | None:
    """The endpoint of the judge or optimizer (`role`), which by default is the workflow's `own`."""
    flag = "--judge-model" if role == "judge" else "--model"
    base_url = os.environ.get(f"SMITHERS_{role.upper()}_BASE_URL")
    if provider in COMPATIBLE:
        name = model or (own and own.model.removeprefix(f"{own.provider}/"))
        if not base_url or not name:
            raise InvalidInput(f"The provider {provider} needs SMITHERS_{role.upper()}_BASE_URL and {flag}.")
        return _endpoint(
            f"openai/{name.removeprefix('openai/')}", base_url, _if_set(f"SMITHERS_{role.upper()}_API_KEY")
        )
    if provider:
        provider = next((name for name, known in PROVIDERS.items() if provider in known.aliases), provider)
        if not model and provider not in PROVIDERS:
            raise InvalidInput(
                f'"{provider}" has no default model; pass {flag}. Those that do: {", ".join(PROVIDERS)}.'
            )
        return Endpoint(f"{provider}/{(model or PROVIDERS[provider].default_model).removeprefix(f'{provider}/')}")
    if model and own:
        if "/" not in model and own.provider and (own.base_url or not _provider_of(model)):
            model = f"{own.provider}/{model}"
        return own._replace(model=model) if _provider_of(model) == own.provider else Endpoint(model)
    if model:
        return Endpoint(model)
    hosted = (Endpoint(f"{name}/{known.default_model}") for name, known in PROVIDERS.items())
    return own or next((endpoint for endpoint in hosted if endpoint.key), None)
