"""Named, prepared SQL for the hot path. Everything else uses the ORM."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from tenants.scope import ALL_TENANTS, current_scope, database

Row: TypeAlias = Any
"""A named tuple with the statement's columns."""


@dataclass(frozen=True)
class Statement:
    """SQL that runs inside a scope. `%(tenant)s` is always that scope's tenant."""

    text: str

    def all(self, **params: object) -> list[Row]:
        scope = current_scope()
        params["tenant"] = None if scope == ALL_TENANTS else scope
        return database().run_prepared(self.text, params)

    def first(self, **params: object) -> Row | None:
        rows = self.all(**params)
        return rows[0] if rows else None

    def one(self, **params: object) -> Row:
        (row,) = self.all(**params)
        return row

    def run(self, **params: object) -> None:
        self.all(**params)
