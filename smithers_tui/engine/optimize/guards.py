"""What a patch must be before any call is spent on it. A reason never quotes a case."""

from functools import lru_cache

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.optimize.quoting import CaseTexts
from smithers_tui.engine.workflow.prompts import variables

GROWTH = 4
MIN_ALLOWED_LENGTH = 8000
TABLE_ROWS = 3
_variables = lru_cache(maxsize=16)(variables)


def template_problem(original: str, patch: str) -> str | None:
    """Why `patch` cannot stand in for `original`, if it cannot."""
    try:
        wanted, found = _variables(original), _variables(patch)
    except InvalidInput as error:
        return f"is not a valid template. {str(error).rstrip('.')}"
    if dropped := wanted - found:
        return f"drops {_named(dropped)}"
    if added := found - wanted:
        return f"uses {_named(added)}, which the original does not"
    return None if patch.strip() else "is empty"


def _named(names: set[str]) -> str:
    return ", ".join(f"{{{{ {name} }}}}" for name in sorted(names))


def proposal_problem(original: str, patch: str, cases: CaseTexts, *, may_quote: bool) -> str | None:
    if len(patch) > (limit := max(GROWTH * len(original), MIN_ALLOWED_LENGTH)):
        return f"is {len(patch):,} characters long, over the limit of {limit:,}"
    if problem := template_problem(original, patch):
        return problem
    copied = len(cases.quoted(original, patch))
    if copied and not may_quote:
        return "quotes a case's input, which --no-include-input keeps out of artifacts"
    if copied >= (TABLE_ROWS if cases.count >= 2 * TABLE_ROWS else 2):
        return f"copies {copied} cases into the prompt, which would fit them and nothing else"
    return None
