"""Turns whose time has come: delayed ones, resting ones, and those whose worker fell silent."""

import logging

from django.conf import settings
from django.db.models import Q
from django.db.models.functions import Now

from tenants.models import Visitor
from tenants.scope import all_tenants, tenant_scope
from tenants.sql import Row, Statement
from turnkeep.agents import limits
from workers.endings import Claimed, Record, end_turn, put_back
from workers.models.turns import Attempt, Stage, Turn
from workers.order import enter_line
from workers.persistence import is_passing
from workers.waking import wake

BATCH = 500

log = logging.getLogger(__name__)

_DUE = Statement("""
    SELECT id, tenant_id, visitor_id, stage FROM workers_turn
    WHERE due_at <= now() AND lane = %(lane)s ORDER BY due_at, position LIMIT %(batch)s
""")
_ANY_READY = Statement("""
    SELECT FROM workers_turn WHERE lane = %(lane)s AND stage = 'ready'
    ORDER BY tenant_id, position LIMIT 1
""")


def due_turns(lane: str) -> list[Row]:
    with all_tenants(reason="the keeper watches every tenant's turns"):
        if _ANY_READY.all(lane=lane):
            wake(lane)  # In case the wake-up was lost.
        return _DUE.all(lane=lane, batch=BATCH)


def attend_turns(due: list[Row]) -> None:
    for row in due:
        try:
            with tenant_scope(row.tenant_id):
                _attend(row)
        except Exception as error:  # One bad turn is always first, and must not stop the rest.
            if is_passing(error):
                raise
            log.exception("The keeper could not attend to a turn.")


def _attend(row: Row) -> None:
    # Skip whatever is locked: a worker that froze inside its commit must not stop the keeper.
    visitor = Visitor.objects.filter(id=row.visitor_id)
    if row.visitor_id and not visitor.select_for_update(no_key=True, skip_locked=True).first():
        return
    turns = Turn.objects.filter(id=row.id, due_at__lte=Now())
    overdue = Q(deadline__lte=Now())
    turn = turns.annotate(overdue=overdue).select_for_update(no_key=True, skip_locked=True).first()
    if turn is None:
        return
    if turn.stage == Stage.SCHEDULED:
        enter_line(turn.id, turn.visitor_id, turn.lane)
    elif turn.overdue:
        outcome = Attempt.Outcome.FAILED if turn.stage == Stage.RUNNING else None
        end_turn(turn, Stage.FAILED, Record(outcome=outcome, error=deadline_message(turn.lane)))
    elif turn.stage == Stage.RESTING:
        turns.update(stage=Stage.READY, due_at=None)
        wake(turn.lane)
    else:
        lose_worker(turn, turn.losses)


def lose_worker(turn: Claimed, earlier_losses: int) -> None:
    """Give a locked turn to another worker, unless it has used up its attempts."""
    if earlier_losses + 1 < limits.ATTEMPTS.maximum:
        put_back(turn, Record(outcome=Attempt.Outcome.LOST, error="Its worker died or froze."))
        return
    error = f"The turn's worker died or froze every time, up to {limits.ATTEMPTS}."
    end_turn(turn, Stage.FAILED, Record(outcome=Attempt.Outcome.LOST, error=error))


def deadline_message(lane: str) -> str:
    setting = f"TURNKEEP_{lane.upper()}_DEADLINE_SECONDS"
    return f"The turn ran past its deadline of {settings.DEADLINE_SECONDS[lane]:g} s ({setting})."
