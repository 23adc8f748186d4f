"""Usage by day and agent."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils import timezone

from tenants.models import Tenant
from turnkeep.agents.errors import InvalidInput
from turnkeep.console.access import access_of
from turnkeep.console.base import ConsoleAdmin
from turnkeep.console.display import url_of
from turnkeep.console.figures import DAYS
from turnkeep.console.rendering import Button, page
from turnkeep.console.routes import Route
from turnkeep.web.spreadsheets import csv_response
from workers.models.usage import DailyUsage
from workers.usage_report import COUNTS, daily_usage

SHOWN_ROWS = 500


class Period(forms.Form):
    since = forms.DateField(label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", widget=forms.DateInput({"type": "date"}))

    def __init__(self, request: HttpRequest) -> None:
        today = timezone.now().date()
        usual = {"since": today - timedelta(days=DAYS - 1), "until": today}
        super().__init__({name: request.GET.get(name) or day for name, day in usual.items()})
        if not self.is_valid():
            raise InvalidInput("Give the days as YYYY-MM-DD.")


@admin.register(DailyUsage)
class UsageAdmin(ConsoleAdmin):
    title = "Usage"
    facts = ("day", "agent", *COUNTS)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        access, period = access_of(request), Period(request)
        rows = _rows(access.tenant, period)
        export = url_of(DailyUsage, "export", **period.cleaned_data, **access.pinned)
        return page(
            request,
            "usage",
            self.title,
            buttons=[Button("Export CSV", export, "download")],
            period=period,
            rows=[(row["day"], row["name"], [row[n] for n in COUNTS]) for row in rows[:SHOWN_ROWS]],
            has_more=len(rows) > SHOWN_ROWS,
            totals=[sum(row[name] for row in rows) for name in COUNTS],
        )

    @Route("usage.csv")
    def export(self, request: HttpRequest) -> HttpResponseBase:
        tenant = access_of(request).tenant
        header = ["day", "agent" if tenant else "tenant", *COUNTS]
        rows = [
            [row["day"].isoformat(), row["name"], *(row[name] for name in COUNTS)]
            for row in _rows(tenant, Period(request))
        ]
        return csv_response([header, *rows], name="usage.csv")


def _rows(tenant: Tenant | None, period: Period) -> list[dict[str, Any]]:
    """By agent within one tenant, and otherwise by tenant."""
    since, until = period.cleaned_data["since"], period.cleaned_data["until"]
    if tenant:
        days = daily_usage(tenant.id, since=since, until=until)
        return [vars(row) | {"name": row.agent} for row in days]
    rows = DailyUsage.objects.filter(day__range=(since, until)).values_list("day", "tenant__slug")
    sums = rows.annotate(*(Sum(name) for name in COUNTS)).order_by("-day", "tenant__slug")
    return [dict(zip(("day", "name", *COUNTS), row, strict=True)) for row in sums]
