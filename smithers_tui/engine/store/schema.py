"""The schema is the files in `migrations/`, applied in order. A released file never changes."""

import sqlite3
from functools import partial
from pathlib import Path

from sqlite_utils import Database, Migrations

FILES = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def _apply(path: Path, db: Database) -> None:
    # `executescript` would commit the transaction that makes a migration all or nothing.
    statement = ""
    for line in path.read_text("utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""


migrations = Migrations("smithers")
for file in FILES:
    migrations(name=file.stem)(partial(_apply, file))  # type: ignore[type-var]
