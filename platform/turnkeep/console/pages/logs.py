"""The audit logs."""

from contextlib import suppress
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.urls import NoReverseMatch

from turnkeep.console.access import Rank
from turnkeep.console.base import ConsoleAdmin, column
from turnkeep.console.display import anchor, excerpt, url_of
from turnkeep.console.models import AuditEntry, Event, InstallationEntry

_ENDINGS = ("deleted", "erased")


class LogAdmin(ConsoleAdmin):
    list_display = facts = (column("created_at", "when"), "actor", "action", "subject", "detail")
    search_fields = ("actor", "label")
    search_help_text = "A username or an object's name"

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        return lookup in ("kind__exact", "object_id__exact")

    def subject(self, event: Event) -> str:
        name = excerpt(event.label or event.object_id, 60)
        with suppress(LookupError, ValueError, NoReverseMatch):
            model = apps.get_model(event.kind)
            text = f"{model._meta.verbose_name} {name}"
            url = url_of(model(pk=event.object_id))
            return text if event.action in _ENDINGS else anchor(url, text)
        return f"{event.kind} {name}"


@admin.register(AuditEntry)
class AuditAdmin(LogAdmin):
    about = "Every change made in this console. It names the fields, never their values."


@admin.register(InstallationEntry)
class InstallationAdmin(LogAdmin):
    view_rank = Rank.SUPERUSER
    about = "Changes to logins, and tenants made and deleted."
