"""Which cases a rerun fixed, and which it broke. An inconclusive result is neither."""

from dataclasses import dataclass, field

from smithers_tui.engine.suite.results import Row, Verdict


@dataclass
class Flips:
    fixed: list[str] = field(default_factory=list)
    broke: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.fixed or self.broke)

    def note(self, before: str | None, row: Row) -> None:
        if (before, row.verdict) == (Verdict.FAIL, Verdict.PASS):
            self.fixed.append(row.case_id)
        elif (before, row.verdict) == (Verdict.PASS, Verdict.FAIL):
            self.broke.append(row.case_id)
