"""Each visitor has a line of turns, and at most one of them is live."""

from collections.abc import Iterable
from uuid import UUID

from tenants.sql import Statement
from workers.waking import wake

NEXT_POSITION = "nextval('workers_turn_position')"

# A widget turn goes first: someone is watching it.
_PROMOTE = Statement("""
    UPDATE workers_turn SET stage = 'ready'
    WHERE id = coalesce(
        (SELECT id FROM workers_turn
         WHERE visitor_id = %(visitor)s AND stage = 'waiting' AND lane = 'widget'
         ORDER BY position LIMIT 1),
        (SELECT id FROM workers_turn
         WHERE visitor_id = %(visitor)s AND stage = 'waiting' AND lane = 'jobs'
         ORDER BY position LIMIT 1)
    ) AND (
        SELECT id FROM workers_turn
        WHERE visitor_id = %(visitor)s AND stage IN ('ready', 'resting', 'running')
    ) IS NULL
    RETURNING lane
""")

_STEP_ASIDE = Statement("""
    UPDATE workers_turn SET stage = 'waiting'
    WHERE visitor_id = %(visitor)s AND stage = 'ready' AND lane = 'jobs' AND deadline IS NULL
""")

_ENTER = Statement(f"""
    UPDATE workers_turn
    SET stage = CASE WHEN visitor_id IS NULL THEN 'ready' ELSE 'waiting' END,
        position = {NEXT_POSITION}, due_at = NULL
    WHERE id = %(turn)s
""")


def advance(visitor_ids: Iterable[int]) -> None:
    """Make each visitor's next turn ready, unless one is live. They must be locked."""
    for visitor_id in visitor_ids:
        if promoted := _PROMOTE.first(visitor=visitor_id):
            wake(promoted.lane)


def make_way(visitor_ids: Iterable[int]) -> None:
    """Put back jobs that are ready but not under way: they may wait for a backlog or a budget."""
    for visitor_id in visitor_ids:
        _STEP_ASIDE.run(visitor=visitor_id)


def enter_line(turn_id: UUID, visitor_id: int | None, lane: str) -> None:
    """Send a turn that is not live to the end of its visitor's line. They must be locked."""
    _ENTER.run(turn=turn_id)
    if visitor_id is None:
        wake(lane)
        return
    if lane == "widget":
        make_way([visitor_id])
    advance([visitor_id])
