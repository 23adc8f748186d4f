"""`TenantModel`: subclass it and the table is isolated, with nothing else to remember."""

import os
import time
import uuid
from collections.abc import Iterator
from typing import Any, ClassVar, Self, TypeVar

from django.core.exceptions import FullResultSet
from django.db import models
from django.db.models.signals import class_prepared
from django.dispatch import receiver

from tenants.constraints import RowSecurity, SameTenant
from tenants.scope import ALL_TENANTS, current_scope, current_tenant_id

M = TypeVar("M", bound=models.Model, covariant=True)

_ON_DELETE = {
    models.CASCADE: "CASCADE",
    models.SET_NULL: "SET NULL",
    models.PROTECT: "NO ACTION",
    models.RESTRICT: "NO ACTION",
}


def new_id() -> uuid.UUID:
    """A version 7 UUID: unguessable, yet ordered by time so that indexes stay compact."""
    raw = bytearray((time.time_ns() // 1_000_000).to_bytes(6) + os.urandom(10))
    raw[6] = 0x70 | raw[6] & 0x0F
    raw[8] = 0x80 | raw[8] & 0x3F
    return uuid.UUID(bytes=bytes(raw))


class InScope(models.Lookup[None]):
    """Reads the scope when the query runs, so a queryset that outlives its scope raises."""

    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        scope = current_scope()
        if scope == ALL_TENANTS:
            raise FullResultSet
        column, params = self.process_lhs(compiler, connection)
        return f"{column} = %s", (*params, scope)


class ScopedManager(models.Manager[M]):
    def get_queryset(self) -> models.QuerySet[M]:
        column = "tenant_id" if hasattr(self.model, "tenant") else "id"
        return super().get_queryset().filter(InScope(models.F(column), 0))


class Link(models.ForeignKey[Any, Any]):
    """A foreign key that cannot cross tenants. Postgres, not Django, carries out `on_delete`."""

    def __init__(self, to: Any, on_delete: Any, **options: Any) -> None:
        self.database_on_delete = on_delete
        super().__init__(to, models.DO_NOTHING, **{**options, "db_constraint": False})

    def deconstruct(self) -> Any:
        name, path, args, options = super().deconstruct()
        del options["db_constraint"]
        return name, path, args, {**options, "on_delete": self.database_on_delete}


class TenantLink(Link):
    """Fills itself in from the scope."""

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        if getattr(model_instance, self.attname) is None:
            setattr(model_instance, self.attname, current_tenant_id())
        return super().pre_save(model_instance, add)


class TenantModel(models.Model):
    tenant = TenantLink("tenants.Tenant", models.CASCADE, editable=False, db_index=False)

    objects: ClassVar[ScopedManager[Self]] = ScopedManager()

    class Meta:
        abstract = True
        base_manager_name = "objects"


@receiver(class_prepared)
def _isolate(sender: type[models.Model], **_: object) -> None:
    if issubclass(sender, TenantModel) and not sender._meta.proxy:
        meta = sender._meta
        meta.constraints = [*meta.constraints, *_isolation(sender)]
        meta.original_attrs["constraints"] = meta.constraints


def _isolation(model: type[TenantModel]) -> Iterator[models.BaseConstraint]:
    table = model._meta.db_table
    yield RowSecurity(name=f"{table}_isolation", column="tenant_id")

    links = [field for field in model._meta.local_fields if isinstance(field, Link)]
    parents = [link for link in links if not isinstance(link, TenantLink)]
    # A row that goes with its parent needs no key of its own to the tenant, checked on each insert.
    owned = any(not link.null and link.database_on_delete is models.CASCADE for link in parents)
    for link in parents if owned else links:
        yield SameTenant(
            name=f"{table}_{link.name}_fk",
            column=f"{link.name}_id",
            target=_table_of(link.remote_field.model, model),
            on_delete=_ON_DELETE[link.database_on_delete],
        )


def _table_of(target: type[models.Model] | str, source: type[models.Model]) -> str:
    if not isinstance(target, str):
        return target._meta.db_table
    if target == "self":
        return source._meta.db_table
    app, _, name = target.rpartition(".")
    return f"{app or source._meta.app_label}_{name.lower()}"
