"""The schema is the files in `migrations/`, applied in order. A released file never changes."""

import sqlite3
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database

FILES = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def _apply(path: Path, db: "Database") -> None:
    # `executescript` would commit the transaction that makes a migration all or nothing.
    statement = ""
    for line in path.read_text("utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""


def applied(connection: sqlite3.Connection) -> set[str]:
    """Read without sqlite-utils, whose import would add a tenth to every start."""
    if not connection.execute("select 1 from sqlite_master where name = '_sqlite_migrations'").fetchone():
        return set()
    return {
        name for (name,) in connection.execute("select name from _sqlite_migrations where migration_set = 'smithers'")
    }


def migrate(connection: sqlite3.Connection) -> None:
    from sqlite_utils import Database, Migrations

    migrations = Migrations("smithers")
    for file in FILES:
        migrations(name=file.stem)(partial(_apply, file))  # type: ignore[type-var]
    migrations.apply(Database(connection, execute_plugins=False, recursive_triggers=False))
