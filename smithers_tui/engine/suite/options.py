"""How a suite is to be run: the flags of `smithers eval`, wherever they come from."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import PydanticCustomError

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.jsontext import encodable
from smithers_tui.engine.spelling import did_you_mean
from smithers_tui.engine.tools.settings import ToolSettings

Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
PATHS = ("cases", "report", "log_dir", "baseline", "root", "optimization", "junit", "markdown", "html")
MAX_SHARDS = 10_000


def _shard(text: str) -> str:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not (found and 1 <= int(found[1]) <= int(found[2]) <= MAX_SHARDS):
        raise PydanticCustomError("shard", "should be I/N, such as 2/4, with I from 1 to N and N at most 10,000")
    return text


class Options(BaseModel):
    """Times are seconds and costs are dollars, unless a name says otherwise."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)

    workflow: Annotated[str, BeforeValidator(str)] | None = None
    cases: Path | None = None
    suite: str | None = None
    run_label: str | None = None
    concurrency: Count | Literal["auto"] = 1
    workers: Count | None = None
    scheduler: str | None = None
    max_concurrency: Count = 4
    timeout: Positive = 1800
    max_cost: Positive | None = None
    repeat: Count = 1

    resume: bool = False
    stubs: dict[str, Any] = {}

    max_cases: Count | None = None
    case: Names = ()
    tag: Names = ()
    only_failed: bool = False
    sample: Count | None = None
    seed: int = 0
    shard: Annotated[str, AfterValidator(_shard)] | None = None

    agent_model: str | None = None
    judge_provider: str | None = None
    judge_model: str | None = None

    optimization: Path | None = None

    root: Path | None = None
    allow_network: bool = False
    tool_timeout_ms: Count = 60_000
    max_output_bytes: Count = 200_000
    allow_side_effects: bool = False

    report: Path | None = None
    force: bool = False
    include_output: bool = True
    include_input: bool = True
    log: bool | None = None
    log_dir: Path | None = None
    baseline: Path | None = None
    junit: Path | None = None
    markdown: Path | None = None
    html: Path | None = None

    @field_validator("*")
    @classmethod
    def _usable(cls, value: Any) -> Any:
        if isinstance(value, str | Path) and encodable(str(value)) != str(value):
            raise PydanticCustomError("text", "should be UTF-8 text")
        if isinstance(value, Path):
            try:
                value.resolve()
            except (RuntimeError, ValueError):
                raise PydanticCustomError("path", "should be a path that leads somewhere") from None
        return value

    @property
    def partial(self) -> bool:
        return bool(self.case or self.tag or self.only_failed or self.sample or self.shard)

    def tool_settings(self, project: Path, hidden: Iterable[Path]) -> ToolSettings:
        root = str(self.root) if self.root else None
        limits = (self.allow_network, self.tool_timeout_ms, self.max_output_bytes)
        return ToolSettings(str(project), root, tuple(map(str, hidden)), *limits)


def check_options(given: Mapping[str, Any], where: str | None = None) -> Options:
    """`where` names the table of `smithers.toml` that the values come from; without it they are flags."""
    try:
        return Options.model_validate(dict(given))
    except ValidationError as error:
        raise explain(error, Options.model_fields, where) from None


def explain(error: ValidationError, names: Iterable[str], where: str | None = None) -> InvalidInput:
    problems: dict[str, str] = {}
    for found in error.errors(include_url=False):
        key = str(found["loc"][0])
        name = f'{where}: "{key}"' if where else f"--{key.replace('_', '-')}"
        if found["type"] == "extra_forbidden":
            problems[key] = f"{name} is not an option.{did_you_mean(key, names)}"
        else:
            needs = found["msg"].removeprefix("Input ").partition(", unable")[0]
            problems.setdefault(key, f"{name} {needs}, not {encodable(str(found['input']))}.")
    return InvalidInput("\n".join(problems.values()))
