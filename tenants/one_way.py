"""Sending to Redis without waiting for its answer, which costs more than the sending.

One thread does it, for all that has gathered. If callers took turns at the socket, each would wait
for the GIL while holding up the rest, and one busy thread would slow every stream to a crawl.
"""

import atexit
import logging
import threading
import time
from contextlib import suppress
from functools import cached_property
from queue import SimpleQueue
from typing import Any

from redis import RedisError, ResponseError

from tenants.redis import redis_client

DISCARD_SECONDS = 0.1
EXIT_SECONDS = 1

log = logging.getLogger(__name__)


class OneWay:
    """Commands arrive in order, but any of them may be lost without a word."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[bytes | None] = SimpleQueue()
        self._sender = threading.Thread(target=self._send_all, name="one-way", daemon=True)
        self._first_use = threading.Lock()
        self._discarded_at = 0.0

    def send(self, *commands: tuple[str | int, ...]) -> None:
        """Never waits, whatever state Redis is in."""
        self._waiting.put(b"".join(self._connection.pack_commands(commands)))
        if self._first_use.acquire(blocking=False):
            self._sender.start()
            atexit.register(self._finish)

    @cached_property
    def _connection(self) -> Any:
        return redis_client().connection_pool.make_connection()

    def _finish(self) -> None:
        self._waiting.put(None)
        self._sender.join(EXIT_SECONDS)

    def _send_all(self) -> None:
        batch: list[bytes | None] = []
        while None not in batch:
            batch = [self._waiting.get()]
            batch += [self._waiting.get() for _ in range(self._waiting.qsize())]
            try:
                self._discard_answers()
                packed = b"".join(filter(None, batch))
                self._connection.send_packed_command([packed], check_health=False)
            except Exception as error:  # Nothing would replace this thread.
                log.info("Redis did not take some commands: %s", error)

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
