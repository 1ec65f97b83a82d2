"""What a suite run that is one shard says about the whole, for `smithers merge` to check."""

import json
from typing import Any

from smithers_tui.engine.jsontext import dumps
from smithers_tui.engine.store.database import Store


def put_stamp(store: Store, suite_run: int, stamp: dict[str, Any]) -> None:
    store.execute("insert or replace into shards values (?, ?)", (suite_run, dumps(stamp)))


def stamp_of(store: Store, suite_run: int) -> dict[str, Any] | None:
    """With the `positions` in the case file of the cases in its report."""
    found = store.execute("select stamp_json from shards where suite_run = ?", (suite_run,)).fetchone()
    if found is None:
        return None
    query = "select position from results where suite_run = ? and not carried and grade_id is not null order by 1"
    return {**json.loads(found[0]), "positions": [position for (position,) in store.execute(query, (suite_run,))]}
