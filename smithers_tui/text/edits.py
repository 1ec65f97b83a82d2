"""An edit to a case file, before it is made."""

import json

from smithers_tui.engine.suite.differences import unequal
from smithers_tui.engine.triage.accept import Edit
from smithers_tui.text.diffs import difference_lines, text_diff
from smithers_tui.text.lines import BLANK, Line, line


def edit_lines(edit: Edit) -> list[Line]:
    """By path first, since a case is often one long line; then the very text."""
    changes = list(unequal(json.loads(edit.old_source), json.loads(edit.new_source)))
    place = line((f"{edit.shown}:{edit.line}", "bold"))
    return [*difference_lines(changes[:50]), BLANK, place, *text_diff(edit.old_source, edit.new_source)]
