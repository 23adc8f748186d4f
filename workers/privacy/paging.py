"""Reading many rows without holding a transaction open, which would slow every claim."""

from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet

from tenants.scope import tenant_scope


def pages(tenant_id: int, rows: QuerySet[Any], *fields: str, size: int) -> Iterator[list[Any]]:
    """Tuples of the primary key and `fields`, in key order. No scope is open between pages."""
    page = ordered = rows.order_by("pk").values_list("pk", *fields)
    while True:
        with tenant_scope(tenant_id):
            found = list(page[:size])
        if found:
            yield found
        if len(found) < size:
            return
        page = ordered.filter(pk__gt=found[-1][0])
