"""The writing end of a turn's Redis stream. It is provisional, so losing it fails nothing."""

from collections.abc import Iterable
from contextlib import suppress
from uuid import UUID

from redis import RedisError

from tenants.redis import redis_client
from turnkeep.agents.model import ToolCall
from turnkeep.agents.runtime import Audience
from turnkeep.agents.values import Json, clean_text, dump_json

KEEP_SECONDS = 300
START, END = "start", "end"


def stream_key(turn_id: UUID) -> str:
    return f"turn:{turn_id}"


class TurnStream(Audience):
    """Entries carry their attempt, so readers can pass over a worker that has lost the turn."""

    def __init__(self, turn_id: UUID, attempt: int, seconds_left: float) -> None:
        self._key = stream_key(turn_id)
        self._attempt = attempt
        self._shown = ""
        self._replace = False
        self._open = _mark(self._key, START, attempt, int(seconds_left) + KEEP_SECONDS)

    def begin(self) -> None:
        self._replace = True

    def text(self, piece: str) -> None:
        if not (piece := clean_text(piece)):
            return
        if self._replace and self._shown:
            self._send("reset", {})
            self._shown = ""
        self._replace = False
        self._shown += piece
        self._send("delta", {"text": piece})

    def tool(self, call: ToolCall) -> None:
        self._send("tool", {"name": call.name, "arguments": call.arguments})

    def settle(self, reply: str) -> None:
        """Make the text so far equal the reply, which the agent's code may have changed."""
        if not reply.startswith(self._shown):
            self._send("reset", {})
            self._shown = ""
        self._replace = False
        self.text(reply[len(self._shown) :])

    def _send(self, event: str, data: Json) -> None:
        if not self._open:
            return
        entry = {"event": event, "attempt": self._attempt, "data": dump_json(data)}
        try:
            # Never recreate the stream: it was erased, or its first part is lost.
            self._open = bool(redis_client().xadd(self._key, entry, nomkstream=True))  # type: ignore[arg-type]
        except RedisError:
            self._open = False


def signal_end(turn_id: UUID) -> None:
    """Tell readers to look in Postgres."""
    _mark(stream_key(turn_id), END, 0, KEEP_SECONDS)


def drop_streams(turn_ids: Iterable[UUID]) -> None:
    """Raises `RedisError`, for the caller who must know that the text is gone."""
    pipeline = redis_client().pipeline(transaction=False)
    for turn_id in turn_ids:
        pipeline.unlink(stream_key(turn_id))
    pipeline.execute()


def _mark(key: str, event: str, attempt: int, seconds: int) -> bool:
    with suppress(RedisError):
        pipeline = redis_client().pipeline(transaction=False)
        pipeline.xadd(key, {"event": event, "attempt": attempt, "data": "{}"})
        pipeline.expire(key, seconds)
        pipeline.execute()
        return True
    return False
