"""The general built-in scorers that need no model."""

from typing import Any

from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.scoring.definition import Score, Scorer, ScorerInput


def schema_adherence_scorer(schema: Any = None) -> Scorer:
    """1 if the output fits `schema`, by default the task's output type; else 0. Text is also tried as JSON."""

    def score(given: ScorerInput) -> Score:
        from pydantic import TypeAdapter, ValidationError

        from smithers_tui.engine.workflow.values import problems

        kind = given.output_schema if schema is None else schema
        if kind is None:
            return Score.skip("The task has no output type.")
        adapter = kind if isinstance(kind, TypeAdapter) else TypeAdapter(kind)
        for text in (dumps(given.output), *([given.output] if isinstance(given.output, str) else ())):
            try:
                adapter.validate_json(text, by_name=True)
            except ValidationError as error:
                problem = problems(error)
            else:
                return Score(1.0, "The output fits the schema.")
        return Score(0.0, f"The output misses the schema: {problem}")

    return Scorer("schema-adherence", score)


def latency_scorer(target_ms: float, max_ms: float) -> Scorer:
    """1 up to the target, 0 from the maximum, and linear between."""
    if not 0 <= target_ms < max_ms < float("inf"):
        raise ValueError(f"latency_scorer needs 0 <= target_ms < max_ms, not {target_ms} and {max_ms}")

    def score(given: ScorerInput) -> Score:
        if given.latency_ms is None:
            return Score.skip("No latency was measured.")
        share = (max_ms - given.latency_ms) / (max_ms - target_ms)
        reason = f"Took {given.latency_ms:,.0f} ms; the target is {target_ms:,.0f} and the maximum {max_ms:,.0f}."
        return Score(min(1.0, max(0.0, share)), reason)

    return Scorer("latency", score)


def eval_assertions_scorer() -> Scorer:
    """1 if every entry of `output["assertions"]` has `passed` true; else 0."""

    def score(given: ScorerInput) -> Score:
        entries = given.output.get("assertions") if isinstance(given.output, dict) else None
        if not isinstance(entries, list) or not entries:
            return Score.skip("The output has no assertions.")
        entries = [entry if isinstance(entry, dict) else {} for entry in entries]
        failed = [
            str(entry.get("name") or entry.get("description") or f"#{number}")
            for number, entry in enumerate(entries, 1)
            if entry.get("passed") is not True
        ]
        reason = f"{len(entries) - len(failed)} of {len(entries)} passed."
        return Score(0.0, f"{reason} Failed: {', '.join(failed)}") if failed else Score(1.0, reason)

    return Scorer("eval-assertions", score)
