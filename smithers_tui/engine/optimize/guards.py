"""What a patch must be before any call is spent on it. A reason never quotes a case."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple

from smithers_tui.engine.errors import InvalidInput
from smithers_tui.engine.jsontext import strings_in
from smithers_tui.engine.optimize.artifact import Artifact, prompt_hash
from smithers_tui.engine.spelling import did_you_mean
from smithers_tui.engine.suite.case_file import Entry
from smithers_tui.engine.workflow.info import WorkflowInfo
from smithers_tui.engine.workflow.prompts import variables

GROWTH = 4
MIN_ALLOWED_LENGTH = 8000
TABLE_ROWS = 3
SENTENCE = 20
SENTENCE_WORDS = 5
OPENING = 80
ANSWER_WITHIN = 40


def template_problem(original: str, patch: str) -> str | None:
    """Why `patch` cannot stand in for `original`, if it cannot."""
    try:
        wanted, found = variables(original), variables(patch)
    except InvalidInput as error:
        return f"is not a valid template. {str(error).rstrip('.')}"
    if dropped := wanted - found:
        return f"drops {_named(dropped)}"
    if added := found - wanted:
        return f"uses {_named(added)}, which the original does not"
    return None if patch.strip() else "is empty"


def _named(names: set[str]) -> str:
    return ", ".join(f"{{{{ {name} }}}}" for name in sorted(names))


def longest_allowed(original: str) -> int:
    return max(GROWTH * len(original), MIN_ALLOWED_LENGTH)


def _words(text: str) -> str:
    """Case, spacing and punctuation are no disguise."""
    return " " + " ".join(re.findall(r"\w+", text.casefold())) + " "


def _opening(text: str) -> str:
    return _words(text[: 4 * OPENING])[:OPENING]


class _Phrase(NamedTuple):
    case_id: str
    words: str
    answers: list[str]


class CaseTexts:
    """Finds cases in a prompt: by a sentence of their input, or by a short input with its answer beside it.

    A value that many cases share, such as a language or a product's name, belongs to none of them.
    """

    def __init__(self, entries: Iterable[Entry]) -> None:
        phrases = []
        for entry in {entry.run_digest: entry for entry in entries}.values():
            case = entry.parse()
            answers = [_words(text) for text in strings_in([case.expected.output, case.expected.output_contains])]
            inputs = {_opening(text) for text in strings_in(case.input)}
            phrases += [_Phrase(entry.id, words, answers) for words in inputs if words.strip()]
        owners = Counter(phrase.words for phrase in phrases)
        self._phrases = [phrase for phrase in phrases if owners[phrase.words] == 1]
        self.count = len({phrase.case_id for phrase in self._phrases})

    def quoted(self, original: str, patch: str) -> list[str]:
        """The cases that `patch` holds and `original` did not."""
        before, after = _words(original), _words(patch)
        found = (phrase for phrase in self._phrases if _holds(after, phrase) and not _holds(before, phrase))
        return list(dict.fromkeys(phrase.case_id for phrase in found))


def _holds(text: str, phrase: _Phrase) -> bool:
    start = text.find(phrase.words)
    if start < 0 or len(phrase.words) >= SENTENCE:
        return start >= 0
    end = start + len(phrase.words) - 1
    return any(answer in text[end : end + ANSWER_WITHIN + len(answer)] for answer in phrase.answers if answer.strip())


def quotes_sentence(original: str, patch: str, values: Any) -> bool:
    """Whether the patch gains the opening of a sentence in these JSON values. A label is no sentence."""
    before, after = _words(original), _words(patch)
    openings = (_opening(text) for text in strings_in(values) if len(text.split()) >= SENTENCE_WORDS)
    return any(opening in after and opening not in before for opening in openings)


def proposal_problem(original: str, patch: str, cases: CaseTexts, *, may_quote: bool) -> str | None:
    if len(patch) > (limit := longest_allowed(original)):
        return f"is {len(patch):,} characters long, over the limit of {limit:,}"
    if problem := template_problem(original, patch):
        return problem
    copied = len(cases.quoted(original, patch))
    if copied and not may_quote:
        return "quotes a case's input, which --no-include-input keeps out of artifacts"
    if copied >= (TABLE_ROWS if cases.count >= 2 * TABLE_ROWS else 2):
        return f"copies {copied} cases into the prompt, which would fit them and nothing else"
    return None


def frozen_text(artifact: Artifact, node: str) -> list[tuple[str, str]]:
    """For an upstream artifact: each case whose rendered prompt the patch holds, and the part that is the case's."""
    samples, patch = artifact.task(node).prompt_samples or [], artifact.prompt_patches[node].prompt
    texts = [sample.prompt for sample in samples]
    if len(set(texts)) < 2:
        return []
    start = _shared_words(texts)
    end = _shared_words([text[start:][::-1] for text in texts])
    own = ((sample.case_id, sample.prompt[start : len(sample.prompt) - end]) for sample in samples)
    return [(case_id, text) for case_id, text in own if text.strip() and text in patch]


def _shared_words(texts: list[str]) -> int:
    """The length of the whole words that all begin with."""
    columns = zip(*(re.findall(r"\s+|\S+", text) for text in texts), strict=False)
    return sum(len(column[0]) for column in takewhile(lambda column: len(set(column)) == 1, columns))


def pending_patches(artifact: Artifact, info: WorkflowInfo, shown: str) -> dict[str, str]:
    """Those that are not in the source already. Raises `InvalidInput` with every patch that does not fit."""
    templates = info.templates
    pending = {
        node: patch
        for node, patch in artifact.patches.items()
        if node not in templates or prompt_hash(patch) != prompt_hash(templates[node])
    }
    problems = [problem for node in pending if (problem := _misfit(artifact, node, templates))]
    if problems:
        raise InvalidInput("\n".join(f"{shown}: {problem}" for problem in problems))
    return pending


def _misfit(artifact: Artifact, node: str, templates: dict[str, str]) -> str | None:
    if node not in templates:
        return (
            f'the workflow has no agent task "{node}" that is defined as it loads.'
            f"{did_you_mean(node, templates) or ' Check that the artifact is for this workflow.'}"
        )
    was = artifact.task(node)
    made_for = was.prompt_hash if was.prompt is None else prompt_hash(was.prompt)
    changed = made_for not in (None, prompt_hash(templates[node]))
    problem = template_problem(templates[node], artifact.patches[node])
    if problem and (was.prompt_samples or not changed):
        return f'the patch for "{node}" {problem}. A patch is a template with exactly the variables of its original.'
    if changed:
        return f'the prompt of "{node}" has changed since this patch was made for it. Optimize again.'
    return None
