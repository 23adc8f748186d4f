"""Home: how turns are going, and what needs attention."""

import json
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize
from django.utils import timezone
from redis import RedisError

from storage.models.knowledge import Source
from tenants.models import Tenant
from turnkeep.console import figures
from turnkeep.console.access import Access, access_of
from turnkeep.console.display import url_of
from turnkeep.console.rendering import page
from turnkeep.console.routes import Route
from turnkeep.console.site import site
from workers.models.agents import Agent
from workers.models.schedules import Schedule
from workers.models.turns import Turn
from workers.models.webhooks import Delivery
from workers.presence import LiveWorker, live_workers

NEARLY_SPENT = 0.8
MOST_HELD_TENANTS = 10
MOST_COUNTED = 1_000


@site.page("index", Route(""))
def home(request: HttpRequest) -> HttpResponse:
    access, days, tokens = access_of(request), figures.recent_days(), figures.tokens_used()
    workers, lanes = _workers(), figures.open_turns()
    return page(
        request,
        "home",
        "Home",
        today=days[-1],
        tokens=tokens,
        queued=sum(lane["queued"] for lane in lanes.values()),
        charts=_charts(days, access.tenant),
        lanes=[
            {"name": name, "workers": [w for w in workers or () if w.lane == name]}
            | lanes.get(name, {})
            for name in settings.LANE_SLOTS
        ],
        concerns=[*_outages(workers), *_holds(access, tokens), *_failures(days[-1])],
        has_agents=Agent.objects.exists(),
    )


def _workers() -> list[LiveWorker] | None:
    try:
        return live_workers()
    except RedisError:
        return None


def _charts(days: list[figures.Day], tenant: Tenant | None) -> dict[str, str]:
    labels = [f"{day.day:%b} {day.day.day}" for day in days]
    hours, waits = figures.recent_waits()
    budget = tenant.daily_token_budget if tenant else None
    ceiling = (
        [] if budget is None else [_series("Daily budget", "bad", [budget] * len(days), "line")]
    )
    return {
        "Turns by day": _chart(
            labels,
            _series("Succeeded", "main", [day.ended - day.failed for day in days]),
            _series("Failed", "bad", [day.failed for day in days]),
        ),
        "Failures by day": _chart(labels, _series("Failed", "bad", [day.failed for day in days])),
        "Tokens by day": _chart(
            labels, _series("Tokens", "main", [day.tokens for day in days]), *ceiling
        ),
        "Median wait by hour, in seconds": _chart(
            [f"{hour:%H:%M}" for hour in hours],
            _series("Widget", "main", waits["widget"], "points"),
            _series("Jobs", "other", waits["jobs"], "points"),
        ),
    }


def _series(label: str, tone: str, values: list[Any], shape: str = "bar") -> dict[str, Any]:
    return {"label": label, "tone": tone, "values": values, "shape": shape}


def _chart(labels: list[str], *series: dict[str, Any]) -> str:
    return json.dumps({"labels": labels, "series": series})


def _outages(workers: list[LiveWorker] | None) -> Iterator[tuple[str, str]]:
    if workers is None:
        yield "Redis cannot be reached, so turns are delayed.", ""
        return
    for lane in settings.LANE_SLOTS:
        if not any(worker.lane == lane for worker in workers):
            yield f"No worker serves the {lane} lane.", ""


def _holds(access: Access, tokens: figures.Tokens) -> Iterator[tuple[str, str]]:
    held = Tenant.objects.filter(Q(paused=True) | Q(budget_spent_until__gt=timezone.now()))
    for tenant in held.order_by("slug")[:MOST_HELD_TENANTS]:
        why = "is paused" if tenant.paused else "has spent its token budget"
        yield f"{tenant} {why}: jobs wait and widgets decline.", url_of(tenant)
    if own := access.tenant:
        for period, used, budget in [
            ("daily", tokens.today, own.daily_token_budget),
            ("monthly", tokens.month, own.monthly_token_budget),
        ]:
            if budget and NEARLY_SPENT * budget <= used < budget:
                yield f"{used * 100 // budget}% of the {period} token budget is used.", url_of(own)


def _failures(today: figures.Day) -> Iterator[tuple[str, str]]:
    if count := today.failed:
        yield f"{count:,} turn{pluralize(count)} failed today.", url_of(Turn, status="failed")
    failed = {"status__exact": "failed"}
    for rows, words, url in [
        (
            Source.objects.filter(**failed),
            "knowledge source{} could not be read",
            url_of(Source, **failed),
        ),
        (
            Delivery.objects.filter(**failed),
            "webhook event{} could not be delivered",
            url_of(Delivery, **failed),
        ),
        (Schedule.objects.exclude(error=""), "schedule{} cannot run", url_of(Schedule)),
    ]:
        if count := rows[:MOST_COUNTED].count():
            more = " or more" * (count == MOST_COUNTED)
            yield f"{count:,}{more} {words.format(pluralize(count))}.", url
