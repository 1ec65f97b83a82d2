"""Finds the text of cases in a prompt."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple

from smithers_tui.engine.jsontext import strings_in
from smithers_tui.engine.optimize.artifact import Artifact
from smithers_tui.engine.suite.case_file import Entry

SENTENCE = 20
SENTENCE_WORDS = 5
EDGE = 80
ANSWER_WITHIN = 40


def _words(text: str) -> str:
    """Case, spacing and punctuation are no disguise."""
    return " " + " ".join(re.findall(r"\w+", text.casefold())) + " "


def _edges(text: str) -> set[str]:
    """How it begins and how it ends, since many inputs may share a greeting or a signature."""
    return {_words(text[: 4 * EDGE])[:EDGE], _words(text[-4 * EDGE :])[-EDGE:]} - {"  "}


class _Phrase(NamedTuple):
    case_id: str
    words: str
    answers: tuple[str, ...]


class CaseTexts:
    """Finds cases by a sentence of their input, or by a short input with its answer beside it.

    A value that many cases share, such as a language or a product's name, belongs to none of them.
    """

    def __init__(self, entries: Iterable[Entry]) -> None:
        owners, seen = defaultdict(list), set()
        for entry in entries:
            if entry.run_digest in seen:
                continue
            seen.add(entry.run_digest)
            case = entry.parse()
            for words in {edge for text in strings_in(case.input) for edge in _edges(text)}:
                expected = [case.expected.output, case.expected.output_contains] * (len(words) < SENTENCE)
                answers = tuple(edge for text in strings_in(expected) for edge in _edges(text))
                owners[words].append(_Phrase(entry.id, words, answers))
        self._phrases = [phrases[0] for phrases in owners.values() if len(phrases) == 1]
        self.count = len({phrase.case_id for phrase in self._phrases})

    def quoted(self, original: str, patch: str) -> list[str]:
        """The cases that `patch` holds and `original` did not."""
        before, after, known = _words(original), _words(patch), set(original.splitlines())
        # Looking in the new lines first spares a large suite a search of a long prompt for every case.
        new = _words(" ".join(line for line in patch.splitlines() if line not in known))
        likely = (phrase for phrase in self._phrases if phrase.words in new)
        found = (phrase for phrase in likely if _holds(after, phrase) and not _holds(before, phrase))
        return list(dict.fromkeys(phrase.case_id for phrase in found))


def _holds(text: str, phrase: _Phrase) -> bool:
    if len(phrase.words) >= SENTENCE:
        return phrase.words in text
    return any(
        answer in text[found.end() - 1 : found.end() + ANSWER_WITHIN + len(answer)]
        or answer in text[max(0, found.start() - ANSWER_WITHIN - len(answer)) : found.start() + 1]
        for found in re.finditer(re.escape(phrase.words), text)
        for answer in phrase.answers
    )


def quotes_sentence(original: str, patch: str, values: Any) -> bool:
    """Whether the patch gains the start or the end of a sentence in these JSON values. A label is no sentence."""
    before, after = _words(original), _words(patch)
    edges = (edge for text in strings_in(values) if len(text.split()) >= SENTENCE_WORDS for edge in _edges(text))
    return any(edge in after and edge not in before for edge in edges)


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
