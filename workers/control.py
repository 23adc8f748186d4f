"""Cancelling and retrying turns."""

from contextlib import suppress
from functools import partial
from uuid import UUID

from django.db import transaction
from django.db.models import F
from django.db.models.functions import Now
from redis import RedisError

from tenants.visitors import lock_visitor
from turnkeep.agents.errors import Conflict, NotFound
from workers.endings import Record, end_turn
from workers.models.turns import Stage, Turn
from workers.order import enter_line
from workers.streams import drop_streams


def cancel_turn(turn_id: UUID) -> None:
    """A running turn goes on for a moment, but can no longer commit."""
    turn = _locked(turn_id)
    if turn.stage == Stage.CANCELLED:
        return
    if turn.has_ended:
        raise Conflict(f"turn: it has already {turn.status}, so it cannot be cancelled.")
    end_turn(turn, Stage.CANCELLED, Record(outcome=None))


def retry_turn(turn_id: UUID) -> None:
    """Run the same turn again from its start, at the end of its visitor's line."""
    turn = _locked(turn_id)
    if turn.stage not in (Stage.FAILED, Stage.CANCELLED):
        raise Conflict(
            f"turn: its status is {turn.status}; only failed or cancelled can be retried."
        )
    Turn.objects.filter(id=turn.id).update(error=None, ended_at=None, deadline=None, losses=0)
    transaction.on_commit(partial(_forget_stream, turn.id))
    early = Turn.objects.filter(id=turn.id, run_at__gt=Now())
    if not early.update(stage=Stage.SCHEDULED, due_at=F("run_at")):
        enter_line(turn.id, turn.visitor_id, turn.lane)


def _locked(turn_id: UUID) -> Turn:
    turns = Turn.objects.filter(id=turn_id).only("visitor", "stage", "attempt", "lane")
    if (turn := turns.first()) and turn.visitor_id is not None:
        lock_visitor(turn.visitor_id)
    if turn := turns.select_for_update(no_key=True).first():
        return turn
    raise NotFound(f"turn: none has the id {turn_id}.")


def _forget_stream(turn_id: UUID) -> None:
    with suppress(RedisError):
        drop_streams([turn_id])
