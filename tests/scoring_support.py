"""Ways to read a project's scores, and to fill its store with made-up ones."""

import sqlite3
from contextlib import closing

from smithers_tui.engine.store.database import Store, store_path

SCORERS = "from smithers_tui.scorers import *\n"


def sql(project, query):
    with closing(sqlite3.connect(store_path(project.root))) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(query)]


def scores(project, where="true"):
    return sql(project, f"select * from _smithers_scorers where {where} order by run_id, node_id, scorer_id, id")


def errors(project):
    return sql(project, "select * from _smithers_scorer_errors order by run_id, node_id, scorer_id")


def numbered(project, count):
    project.cases(*({"id": f"c{number:02}", "input": {"n": number}} for number in range(count)))


def put_scores(project, rows):
    """Each row is a score, or with a `code` an error, of a run of its own unless it names one."""
    with Store(project.root) as store, store.writing():
        for number, given in enumerate(rows):
            row = {"run_id": f"run-{number}", "node_id": "draft", "iteration": 0, "attempt": 1, "scorer_id": "a"}
            row |= {"source": "live", "scored_at_ms": 1, "workflow": "flow.py", "sample_rate": 1, "tokens": 0}
            row |= {"lower_is_better": 0, "scorer_name": given.get("scorer_id", "A"), **given}
            table = "_smithers_scorer_errors" if "code" in row else "_smithers_scorers"
            store.execute(
                f"insert into {table} ({', '.join(row)}) values ({', '.join('?' * len(row))})", [*row.values()]
            )
            store.execute(
                "insert or ignore into runs (uid, run_id, workflow_path, status, started_at_ms) values (?, ?, ?, ?, 1)",
                (row["run_id"], row["run_id"], row["workflow"], "finished"),
            )
