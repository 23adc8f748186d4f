"""A read-only page, for superusers, of every table that has no page of its own."""

from typing import Any

from django.apps import apps
from django.db import models
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from pgvector.django import VectorField

from tenants.base import TenantModel
from tenants.encryption import EncryptedTextField
from turnkeep.console.access import Rank
from turnkeep.console.base import ConsoleAdmin, column
from turnkeep.console.display import url_of
from turnkeep.console.rendering import page
from turnkeep.console.routes import Route
from turnkeep.console.site import site

LISTED_COLUMNS = 6
_HIDDEN = (EncryptedTextField, VectorField, models.BinaryField)
_LONG = (models.TextField, models.JSONField)


class TableAdmin(ConsoleAdmin):
    view_rank = edit_rank = Rank.SUPERUSER
    about = "Kept by Turnkeep itself, and read-only here."

    def __init__(self, model: type[models.Model], admin_site: Any) -> None:
        super().__init__(model, admin_site)
        fields = [field for field in model._meta.fields if field.name != "tenant"]
        shown = [field for field in fields if not isinstance(field, _HIDDEN)]
        short = [field for field in shown if not isinstance(field, _LONG)][:LISTED_COLUMNS]
        self.facts = [field.name for field in shown]
        self.list_display = [column(field.attname) for field in short]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        """Long values are loaded only by the page that shows them."""
        heavy = [field.name for field in self.opts.fields if isinstance(field, _HIDDEN + _LONG)]
        return super().get_queryset(request).defer(*heavy)


def register_other_tables() -> None:
    for model in apps.get_models():
        # Django's admin cannot address a row by a composite key.
        addressable = not isinstance(model._meta.pk, models.CompositePrimaryKey)
        if issubclass(model, TenantModel) and addressable and not site.is_registered(model):
            site.register(model, TableAdmin)


@site.page("tables", Route("tables/", Rank.SUPERUSER))
def tables(request: HttpRequest) -> HttpResponse:
    found = [(pages.title, m._meta.db_table, url_of(m)) for m, pages in site._registry.items()]
    return page(request, "tables", "All tables", tables=sorted(found))
