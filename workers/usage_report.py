"""Usage and budgets as the API and the console show them."""

from datetime import date, datetime
from typing import Any

from django.db.models import Q, Sum
from pydantic import BaseModel, Field

from storage.blobs import used_bytes
from tenants.accounts import current_tenant
from tenants.scope import tenant_scope
from turnkeep.agents import limits
from workers.models.turns import QUEUED, Turn
from workers.models.usage import DailyUsage
from workers.usage import review_budget

COUNTS = ("turns", "failed_turns", "input_tokens", "output_tokens", "estimated_tokens")


class DayUsage(BaseModel):
    day: date = Field(description="In UTC")
    agent: str
    turns: int = Field(description="Those that succeeded or failed")
    failed_turns: int
    input_tokens: int
    output_tokens: int
    total_tokens: int
    estimated_tokens: int = Field(description="The part that no provider reported")


class Allowance(BaseModel):
    used: int
    limit: int | None


class BudgetReport(BaseModel):
    paused: bool
    spent: str | None = Field(description="`daily` or `monthly`, if that token budget is used up")
    spent_until: datetime | None
    daily_tokens: Allowance
    monthly_tokens: Allowance
    storage_bytes: Allowance
    waiting_turns: Allowance


def daily_usage(
    tenant_id: int,
    *,
    since: date | None = None,
    until: date | None = None,
    agent: str | None = None,
    after: tuple[date, str] | None = None,
    limit: int | None = None,
) -> list[DayUsage]:
    """A row per day and agent, newest day first. `since` and `until` are both included."""
    wanted = {"day__gte": since, "day__lte": until, "agent": agent}
    rows = DailyUsage.objects.filter(**{k: v for k, v in wanted.items() if v is not None})
    if after:
        rows = rows.filter(Q(day__lt=after[0]) | Q(day=after[0], agent__gt=after[1]))
    sums = rows.values("day", "agent").annotate(*(Sum(name) for name in COUNTS))
    with tenant_scope(tenant_id):
        found: list[Any] = list(sums.order_by("-day", "agent")[:limit])
    return [
        DayUsage(
            **{name.removesuffix("__sum"): value for name, value in row.items()},
            total_tokens=row["input_tokens__sum"] + row["output_tokens__sum"],
        )
        for row in found
    ]


def budget_report(tenant_id: int) -> BudgetReport:
    with tenant_scope(tenant_id):
        tenant, stored = current_tenant(), used_bytes()
        waiting = Turn.objects.filter(stage__in=QUEUED).count()
        budget = review_budget()
    cap = tenant.max_waiting_turns
    return BudgetReport(
        paused=budget.paused,
        spent=budget.spent,
        spent_until=budget.spent_until,
        daily_tokens=Allowance(used=budget.tokens_today, limit=budget.daily_token_budget),
        monthly_tokens=Allowance(used=budget.tokens_this_month, limit=budget.monthly_token_budget),
        storage_bytes=Allowance(used=stored, limit=tenant.storage_quota_bytes),
        waiting_turns=Allowance(used=waiting, limit=limits.WAITING.maximum if cap is None else cap),
    )
