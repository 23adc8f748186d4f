"""Named, prepared SQL for the hot path. Everything else uses the ORM."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from tenants.postgres.pipeline import Queued
from tenants.scope import ALL_TENANTS, Scope, Unscoped, Visible, current_scope, database

Row: TypeAlias = Any
"""A named tuple with the statement's columns."""


@dataclass(frozen=True)
class Statement:
    """SQL that runs inside a scope. `%(tenant)s` is always that scope's tenant."""

    text: str

    def run(self, **params: object) -> None:
        """Queue it for the scope's next round trip, which is also when it can fail."""
        self._queue(params)

    def all(self, **params: object) -> list[Row]:
        queued = self._queue(params)
        database().send_queued()
        return queued.rows

    def first(self, **params: object) -> Row | None:
        rows = self.all(**params)
        return rows[0] if rows else None

    def one(self, **params: object) -> Row:
        (row,) = self.all(**params)
        return row

    def alone(self, scope: Scope, /, **params: object) -> list[Row]:
        """The same as `all` in a `with scope` of its own, but in a single round trip."""
        connection = database()
        if connection.in_atomic_block:
            with scope:
                return self.all(**params)
        params = _with_tenant(params, scope.visible)
        return connection.run_alone(str(scope.visible), self.text, params)

    def _queue(self, params: dict[str, object]) -> Queued:
        params, connection = _with_tenant(params, current_scope()), database()
        if not connection.in_atomic_block:  # Nothing would ever send it.
            raise Unscoped("This scope's transaction has ended, or belongs to another thread.")
        return connection.queue(self.text, params)


def _with_tenant(params: dict[str, object], visible: Visible) -> dict[str, object]:
    params["tenant"] = None if visible == ALL_TENANTS else visible
    return params
