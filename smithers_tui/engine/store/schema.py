"""The schema is the files in `migrations/`, applied in order. A released file never changes.

sqlite-utils upgrades a store. A new one is made, in its format, without it: its import would add a tenth to a start.
"""

import sqlite3
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database

_SET = "smithers"
FILES = sorted(Path(__file__).with_name("migrations").glob("*.sql"))


def _apply(path: Path, db: "Database | sqlite3.Connection") -> None:
    # `executescript` would commit the transaction that makes a migration all or nothing.
    statement = ""
    for line in path.read_text("utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""


def applied(connection: sqlite3.Connection) -> set[str]:
    if not connection.execute("select 1 from sqlite_master where name = '_sqlite_migrations'").fetchone():
        return set()
    found = connection.execute("select name from _sqlite_migrations where migration_set = ?", (_SET,))
    return {name for (name,) in found}


def migrate(connection: sqlite3.Connection) -> None:
    if applied(connection):
        _upgrade(connection)
        return
    columns = "id integer primary key, migration_set text, name text, applied_at text, unique (migration_set, name)"
    connection.execute(f"create table _sqlite_migrations ({columns})")
    for file in FILES:
        _apply(file, connection)
        connection.execute("insert into _sqlite_migrations values (null, ?, ?, datetime())", (_SET, file.stem))


def _upgrade(connection: sqlite3.Connection) -> None:
    from sqlite_utils import Database, Migrations

    migrations = Migrations(_SET)
    for file in FILES:
        migrations(name=file.stem)(partial(_apply, file))  # type: ignore[type-var]
    migrations.apply(Database(connection, execute_plugins=False, recursive_triggers=False))
