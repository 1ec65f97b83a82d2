"""What upstream's events and results must look like. Another release may differ, and must then get no verdict."""

from typing import Annotated, Any

from pydantic import AfterValidator, AliasGenerator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from smithers_tui.engine.jsontext import encodable

Whole = Annotated[int, Field(ge=0, lt=2**48)]
Text = Annotated[str, AfterValidator(encodable)]


class _Shape(BaseModel):
    model_config = ConfigDict(defer_build=True, alias_generator=AliasGenerator(to_camel))


class Event(_Shape):
    type: str
    timestamp_ms: Whole
    node_id: Text | None = None
    iteration: Whole = 0
    attempt: Whole = 1
    status: str = ""
    input_tokens: Whole | None = None
    output_tokens: Whole | None = None
    error: Any = None


class Result(_Shape):
    """A case's entry in the report."""

    run_id: str
    status: Text
    duration_ms: Annotated[float, Field(ge=0, lt=2**48)]
    inconclusive: bool = False
    output: dict[str, list[dict[str, Any]]] = {}
    error: Any = None
