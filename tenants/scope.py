"""A scope is one short transaction in which Postgres shows one tenant's rows and no others.

Edges (views, tasks, commands, the runner) enter a scope; the functions they call assume one.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Final, Literal, TypeAlias

from django.db import connection, transaction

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


@contextmanager
def _enter(scope: Scope) -> Iterator[None]:
    nested = connection.in_atomic_block
    outer = _scope.get()
    changes = not nested or scope != outer
    try:
        with transaction.atomic():
            if changes:
                _tell_postgres(scope)
            token = _scope.set(scope)
            try:
                yield
            finally:
                _scope.reset(token)
            # A local setting outlives its savepoint, unless that is rolled back.
            if nested and changes and not connection.needs_rollback:
                _tell_postgres(outer)
    finally:
        if not connection.in_atomic_block:
            connection.close()  # Back to the pool: no connection is held between scopes.


def _tell_postgres(scope: Scope | None) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL turnkeep.tenant = %s", ["" if scope is None else str(scope)])
