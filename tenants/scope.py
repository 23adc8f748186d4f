"""A scope is one short transaction in which Postgres shows one tenant's rows and no others.

Edges (views, tasks, commands, the runner) enter a scope; the functions they call assume one.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Final, Literal, TypeAlias, cast

from django.db import DEFAULT_DB_ALIAS, connections, transaction

from tenants.postgres.base import DatabaseWrapper

ALL_TENANTS: Final = "all"
Scope: TypeAlias = int | Literal["all"]

_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)


class Unscoped(RuntimeError):
    """Tenant data was touched outside a scope: always a bug."""


def tenant_scope(tenant_id: int) -> AbstractContextManager[None]:
    return _enter(int(tenant_id))


def all_tenants(*, reason: str) -> AbstractContextManager[None]:
    """The one door across tenants. `reason` is for whoever searches for its uses."""
    return _enter(ALL_TENANTS)


def current_scope() -> Scope:
    scope = _scope.get()
    if scope is None:
        raise Unscoped("Tenant data can only be used inside tenant_scope() or all_tenants().")
    return scope


def current_tenant_id() -> int:
    scope = current_scope()
    if scope == ALL_TENANTS:
        raise Unscoped("This needs one tenant: enter tenant_scope() first.")
    return scope


def database() -> DatabaseWrapper:
    return cast(DatabaseWrapper, connections[DEFAULT_DB_ALIAS])


@contextmanager
def _enter(scope: Scope) -> Iterator[None]:
    connection, outer = database(), _scope.get()
    nested = connection.in_atomic_block
    changes = not nested or scope != outer
    try:
        with transaction.atomic():
            if changes:
                connection.set_scope(str(scope))
            token = _scope.set(scope)
            try:
                yield
            finally:
                _scope.reset(token)
            # A local setting outlives its savepoint, unless that is rolled back.
            if nested and changes and not connection.needs_rollback:
                connection.set_scope("" if outer is None else str(outer))
    finally:
        if not connection.in_atomic_block:
            connection.close()  # Back to the pool: no connection is held between scopes.
