"""Counting turns and tokens, and holding a tenant to its budgets."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.db.models import Q

from tenants.models import Tenant
from tenants.scope import current_tenant_id
from tenants.sql import Statement
from workers.models.webhooks import Event
from workers.webhooks.outbox import announce

SHARDS = 8

_BUDGET = Statement("""
    SELECT paused, daily_token_budget, monthly_token_budget, budget_spent_until,
        coalesce(spent.today, 0)::bigint AS today, coalesce(spent.month, 0)::bigint AS month
    FROM tenants_tenant, (
        SELECT sum(input_tokens + output_tokens) FILTER (WHERE day = current_date) AS today,
            sum(input_tokens + output_tokens) AS month
        FROM workers_dailyusage
        WHERE tenant_id = %(tenant)s AND day >= date_trunc('month', now())::date
    ) AS spent
    WHERE id = %(tenant)s
""")


def counting_sql(rows: str) -> str:
    """SQL that adds to today's usage, to be part of a statement that runs anyway.

    `rows` selects an agent, turns, failed turns, and input, output and estimated tokens.
    """
    return f"""
        INSERT INTO workers_dailyusage AS usage (
            tenant_id, day, shard, agent, turns, failed_turns,
            input_tokens, output_tokens, estimated_tokens
        )
        SELECT %(tenant)s, current_date, floor(random() * {SHARDS}), * FROM ({rows}) AS counted
        ON CONFLICT (tenant_id, day, agent, shard) DO UPDATE SET
            turns = usage.turns + excluded.turns,
            failed_turns = usage.failed_turns + excluded.failed_turns,
            input_tokens = usage.input_tokens + excluded.input_tokens,
            output_tokens = usage.output_tokens + excluded.output_tokens,
            estimated_tokens = usage.estimated_tokens + excluded.estimated_tokens
    """


@dataclass(frozen=True)
class Budget:
    paused: bool
    daily_token_budget: int | None
    monthly_token_budget: int | None
    tokens_today: int
    tokens_this_month: int

    @property
    def spent(self) -> str | None:
        """The period whose budget is used up, if one is."""
        for period, budget, used in [
            ("monthly", self.monthly_token_budget, self.tokens_this_month),
            ("daily", self.daily_token_budget, self.tokens_today),
        ]:
            if budget is not None and used >= budget:
                return period
        return None

    @property
    def spent_until(self) -> datetime | None:
        today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        if self.spent == "monthly":
            return (today.replace(day=1) + timedelta(days=32)).replace(day=1)
        return today + timedelta(days=1) if self.spent else None

    @property
    def obstacle(self) -> str | None:
        """Why this tenant's turns cannot run now, if they cannot."""
        if self.paused:
            return "The tenant is paused."
        return self.spent and f"The {self.spent} token budget is spent."


def review_budget() -> Budget:
    """Measure the budget and record whether it is spent, which is what holds jobs back."""
    row = _BUDGET.one()
    budget = Budget(
        row.paused, row.daily_token_budget, row.monthly_token_budget, row.today, row.month
    )
    if (until := budget.spent_until) != row.budget_spent_until:
        tenant = Tenant.objects.filter(~Q(budget_spent_until=until), id=current_tenant_id())
        if tenant.update(budget_spent_until=until) and until:
            announce(Event.BUDGET_EXHAUSTED, {"period": budget.spent, "until": until.isoformat()})
    return budget
