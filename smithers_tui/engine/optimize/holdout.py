"""Picks the cases that the optimizer never sees."""

import json
from collections import defaultdict

from smithers_tui.engine.jsontext import digest
from smithers_tui.engine.suite.case_file import Entry
from smithers_tui.engine.suite.plan import Plan

SHARE = 0.2
FROM_CASES = 20

HeldOutCases = dict[int, str]
"""By position, a digest of the case's input. Twins, which share one, are a single piece of evidence."""


def held_out(suite: Plan, share: float | None) -> HeldOutCases:
    """Twins are held out together or not at all, since one that is seen gives the others away."""
    total = len(suite.selected)
    share = SHARE * (total >= FROM_CASES) if share is None else share
    wanted = min(max(round(total * share), share > 0), total - 1)
    twins, ranks = defaultdict(list), dict[str, str]()
    for position in suite.selected if wanted else ():
        entry = suite.cases.entries[position]
        twins[key := _input_digest(entry)].append(position)
        ranks.setdefault(key, digest(f"{suite.options.seed} {entry.run_digest}"))
    chosen: HeldOutCases = {}
    for key in sorted(twins, key=ranks.__getitem__):
        if len(chosen) < wanted and len(chosen) + len(twins[key]) <= max(wanted, total // 2):
            chosen |= dict.fromkeys(twins[key], key)
    return chosen


def _input_digest(entry: Entry) -> str:
    """Of all that can reach a prompt. Key order, case and spacing make no new case."""
    case = json.loads(entry.source)
    given = [case.get(key) or {} for key in ("input", "stubs", "events")]
    return digest("".join(json.dumps(given, sort_keys=True, ensure_ascii=False).casefold().split()))
