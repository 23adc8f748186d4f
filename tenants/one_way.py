"""Sending to Redis without waiting for its answer, which costs more than the sending."""

import threading
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

from redis import RedisError, ResponseError

from tenants.redis import redis_client

DISCARD_SECONDS = 0.1


class OneWay:
    """Commands arrive in order, but any of them may be lost without a word."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._discarded_at = 0.0

    def send(self, *commands: tuple[str | int, ...]) -> bool:
        """False if they are known to be lost."""
        if not self._lock.acquire(timeout=1):
            return False
        try:
            self._discard_answers()
            packed = self._connection.pack_commands(commands)
            self._connection.send_packed_command(packed, check_health=False)
        except RedisError:
            return False
        finally:
            self._lock.release()
        return True

    @cached_property
    def _connection(self) -> Any:
        return redis_client().connection_pool.make_connection()

    def _discard_answers(self) -> None:
        """This is also what notices that Redis has hung up."""
        if time.monotonic() - self._discarded_at < DISCARD_SECONDS:
            return
        self._discarded_at = time.monotonic()
        try:
            while self._connection.is_connected and self._connection.can_read():
                with suppress(ResponseError):
                    self._connection.read_response()
        except RedisError:
            self._connection.disconnect()
