"""Named, prepared SQL for the hot path. Everything else uses the ORM."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import psycopg
from psycopg.rows import namedtuple_row

from tenants.scope import ALL_TENANTS, current_scope, database

Row: TypeAlias = Any
"""A named tuple with the statement's columns."""


@dataclass(frozen=True)
class Statement:
    """SQL that runs inside a scope. `%(tenant)s` is always that scope's tenant."""

    text: str

    def all(self, **params: object) -> list[Row]:
        scope, connection = current_scope(), database()
        raw = psycopg.Cursor(connection.connection, row_factory=namedtuple_row)
        raw.format = psycopg.pq.Format.BINARY
        # Django's wrapper translates errors and lets tests count these statements too.
        wrap = connection.make_debug_cursor if connection.queries_logged else connection.make_cursor
        with wrap(raw) as cursor:  # type: ignore[arg-type]
            bound: Any = {**params, "tenant": None if scope == ALL_TENANTS else scope}
            cursor.execute(self.text, bound)
            return raw.fetchall() if raw.rownumber is not None else []

    def first(self, **params: object) -> Row | None:
        rows = self.all(**params)
        return rows[0] if rows else None

    def one(self, **params: object) -> Row:
        (row,) = self.all(**params)
        return row

    def run(self, **params: object) -> None:
        self.all(**params)
