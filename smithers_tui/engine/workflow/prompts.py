"""Prompt templates. A prompt stays a template until the moment that it is sent."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Template, TemplateError, TemplateSyntaxError, meta

from smithers_tui.engine import limits
from smithers_tui.engine.errors import InvalidInput, RunError
from smithers_tui.engine.files import ABSENT, decode, read_bytes
from smithers_tui.engine.jsontext import digest
from smithers_tui.engine.workflow import sources
from smithers_tui.engine.workflow.templates import JINJA, compile_template, fill


class Prompt(NamedTuple):
    """A template and where it was written: its own file, or the line that defines its task."""

    template: str
    path: str
    line: int
    in_own_file: bool


def load_prompt(source: str | Path, defined_in: str, line: int) -> Prompt:
    if isinstance(source, str):
        prompt = Prompt(source, defined_in, line, in_own_file=False)
    else:
        path = (Path(defined_in).parent / source).resolve()
        sources.prompts[str(path)] = ABSENT
        data = read_bytes(path, f"the prompt {path}", limits.PROMPT_FILE_BYTES)
        sources.prompts[str(path)] = digest(data)
        prompt = Prompt(decode(data, str(path)), str(path), 1, in_own_file=True)
        if not prompt.template.strip():
            raise InvalidInput(f"{path}: the prompt is empty.")
    try:
        _compiled(prompt.template)
    except TemplateSyntaxError as error:
        line = error.lineno if prompt.in_own_file else line
        raise InvalidInput(f"{prompt.path}:{line}: the prompt is not a valid template: {error.message}") from None
    return prompt


@lru_cache(maxsize=512)
def _compiled(template: str) -> Template:
    try:
        return compile_template(template)
    except (RecursionError, SyntaxError, MemoryError, ValueError):
        # These come from Python itself, which compiles what Jinja makes of the template.
        raise TemplateSyntaxError("it is nested too deeply, or holds too long a number", 1) from None


def variables(template: str) -> set[str]:
    """The names that a template needs. Raises `InvalidInput` if it is not a template."""
    try:
        _compiled(template)
        return meta.find_undeclared_variables(JINJA.parse(template))
    except TemplateSyntaxError as error:
        raise InvalidInput(f"Line {error.lineno} is not valid in a template: {error.message}") from None


def render(template: str, values: dict[str, Any]) -> str:
    try:
        return fill(_compiled(template), values)
    except (TemplateError, OverflowError) as error:
        problem = str(error)
    except RecursionError:
        problem = "the template calls itself without end"
    raise RunError("PROMPT_INVALID", f"{problem}; the task was called with: {', '.join(values) or 'nothing'}")
