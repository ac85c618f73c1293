"""Numbered migrations. One that has been applied is never edited: add another."""

from pathlib import Path

import psycopg

from reference_worker.database import statements
from reference_worker.errors import StoreDown

MIGRATIONS = Path(__file__).parent / "migrations"


def apply_migrations(database_url: str) -> list[str]:
    """Apply the new migrations, all or none, and return their names."""
    sql = statements()
    try:
        with psycopg.connect(database_url) as connection:
            connection.execute(sql["lock_migrations"])
            connection.execute(sql["create_migrations"])
            applied = {name for (name,) in connection.execute(sql["applied_migrations"])}
            new = [path for path in sorted(MIGRATIONS.glob("*.sql")) if path.stem not in applied]
            for path in new:
                connection.execute(path.read_text())
                connection.execute(sql["record_migration"], {"name": path.stem})
    except psycopg.OperationalError as error:
        raise StoreDown(f"postgres: {error}") from error
    return [path.stem for path in new]
