"""Saves an attempt's journal, and with it the tokens that its answers cost."""

from tenants.sql import Statement
from turnkeep.agents.journal import Entry
from turnkeep.agents.model import Usage
from turnkeep.agents.values import dump_json
from workers.leases import Lease, LeaseLost
from workers.persistence import persist, persist_alone
from workers.usage import counting_sql, review_budget

_CHARGE = counting_sql("""
    SELECT %(agent)s::text, 0, 0, %(input)s, %(output)s,
        CASE WHEN %(estimated)s THEN %(input)s::bigint + %(output)s ELSE 0 END
    WHERE %(input)s::bigint + %(output)s > 0 AND NOT EXISTS (SELECT FROM earlier)
""")

# Tokens are added even when the fence is closed: they were spent all the same.
_SAVE = Statement(f"""
    WITH earlier AS (
        SELECT FROM workers_journalpage
        WHERE turn_id = %(turn)s AND attempt = %(attempt)s AND number = %(number)s
    ), turn AS (
        UPDATE workers_turn
        SET input_tokens = input_tokens + %(input)s::bigint,
            output_tokens = output_tokens + %(output)s::bigint,
            usage_estimated = usage_estimated OR %(estimated)s
        WHERE id = %(turn)s AND NOT EXISTS (SELECT FROM earlier)
        RETURNING attempt = %(attempt)s AND stage = 'running' AS held
    ), page AS (
        INSERT INTO workers_journalpage (tenant_id, turn_id, attempt, number, entries)
        SELECT %(tenant)s, %(turn)s, %(attempt)s, %(number)s, %(entries)s FROM turn WHERE held
    ), charged AS ({_CHARGE})
    SELECT EXISTS (SELECT FROM earlier) AS repeated, (SELECT held FROM turn) AS held
""")


class Ledger:
    def __init__(self, lease: Lease, *, has_budget: bool) -> None:
        self._lease = lease
        self._has_budget = has_budget
        self._pages = 0
        self._owed = Usage()

    def owe(self, usage: Usage) -> None:
        self._owed += usage

    def save(self, entries: list[Entry]) -> None:
        self._pages += 1
        claim, owed = self._lease.claim, self._owed
        (row,) = persist_alone(
            self._lease,
            _SAVE,
            agent=claim.agent.slug,
            turn=claim.id,
            attempt=claim.attempt,
            number=self._pages,
            entries=dump_json(entries),
            input=owed.input_tokens,
            output=owed.output_tokens,
            estimated=owed.estimated,
        )
        self._owed = Usage()
        if self._has_budget:
            persist(self._lease, review_budget)
        if not (row.repeated or row.held):
            raise LeaseLost
