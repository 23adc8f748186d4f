"""The threads in each worker that keep its leases alive and the queue moving."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable

from django.conf import settings
from django.db import DatabaseError, InterfaceError

from tenants.scope import database
from workers.due import attend_turns, due_turns
from workers.leases import held_leases, interrupt_hung_turns, renew_leases
from workers.metrics import send_measurements
from workers.models.turns import Lane, Stage
from workers.presence import report_presence

TICK_SECONDS = 0.5

log = logging.getLogger(__name__)


class Keeper:
    def __init__(self, lane: str) -> None:
        self._lane = lane
        self._last_round = self._steady_since = float("-inf")

    def start(self) -> None:
        # A thread each, so that neither slow Redis nor a long sweep can let a lease run out.
        duties = [self._report]
        if self._lane in Lane.values:
            duties += [self._keep_leases, self._attend_queue]
        for duty in duties:
            threading.Thread(target=self._repeat, args=[duty], name="keeper", daemon=True).start()

    def _repeat(self, duty: Callable[[], None]) -> None:
        database().use_reserved_pool()
        while True:
            try:
                duty()
            except (DatabaseError, InterfaceError) as error:
                log.warning("The keeper cannot use Postgres: %s", error)
            except Exception:
                log.exception("The keeper failed, and will try again.")
            time.sleep(TICK_SECONDS)

    def _report(self) -> None:
        report_presence(self._lane, running=len(held_leases()))
        send_measurements()

    def _keep_leases(self) -> None:
        renew_leases()
        if interrupt_hung_turns() * 2 > settings.LANE_SLOTS[self._lane]:
            log.critical("Half of the slots are held by turns that hang. Exiting to free them.")
            os.kill(os.getpid(), signal.SIGKILL)

    def _attend_queue(self) -> None:
        due, now = due_turns(self._lane), time.monotonic()
        # After an outage every lease looks lost; give the living time to renew theirs.
        grace = max(settings.LEASE_SECONDS / 2, 2)
        if now - self._last_round > TICK_SECONDS + settings.LEASE_SECONDS / 2:
            self._steady_since = now
        if now - self._steady_since < grace:
            due = [turn for turn in due if turn.stage != Stage.RUNNING]
        attend_turns(due)
        self._last_round = time.monotonic()
