"""The output of one result in a report."""

from typing import Any

from smithers_tui.engine.suite.matching import FOREIGN_ROW_KEYS
from smithers_tui.engine.workflow.records import Snapshot


def snapshot_from(output: Snapshot, run_id: str) -> Snapshot:
    """As a Python workflow's would be: no name without rows, and nothing in a row that differs from run to run."""

    def own(row: dict[str, Any]) -> dict[str, Any]:
        if row.get("runId") != run_id:
            return row
        return {key: value for key, value in row.items() if key not in FOREIGN_ROW_KEYS}

    return {name: list(map(own, rows)) for name, rows in output.items() if rows}
