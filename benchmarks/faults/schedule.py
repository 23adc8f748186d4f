"""The faults, and the order in which a seed deals them."""

import random
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psutil
import redis

from benchmarks.faults import traps
from tests.support.waiting import wait_until

WORKERS = ("worker-jobs", "worker-jobs-2")


@dataclass
class Saboteur:
    """Each fault is a context: it strikes on the way in, and is healed on the way out."""

    stack: object
    folder: Path
    dice: random.Random
    send_order: Callable[[], None]
    kills: list[tuple[int, float]] = field(default_factory=list)
    """The process id and the time of each worker's death."""

    @contextmanager
    def kill_worker(self) -> Iterator[None]:
        name = self._busy_worker()
        self.kills.append((self.stack.pid(name), time.time()))
        self.stack.kill(name)
        yield
        self.stack.start(name)

    @contextmanager
    def freeze_worker(self, place: str | None = None) -> Iterator[None]:
        name = self._busy_worker()
        process = psutil.Process(self.stack.pid(name))
        if place:
            traps.set_trap(self.folder, process.pid, place)
        else:
            self.stack.signal(name, signal.SIGSTOP)
        self._send_orders_until(lambda: process.status() == psutil.STATUS_STOPPED)
        held = self._running()
        yield
        # Past its lease: every turn that it held has gone to the other worker.
        wait_until(lambda: not held & self._running(), timeout=180, interval=0.25)
        self.stack.signal(name, signal.SIGCONT)

    @contextmanager
    def kill(self, name: str) -> Iterator[None]:
        self._busy_worker()
        crash(self.stack, name)
        yield
        self.stack.start(name)

    @contextmanager
    def flush_redis(self) -> Iterator[None]:
        self._busy_worker()
        with redis.Redis.from_url(self.stack.env["REDIS_URL"]) as client:
            client.flushall()
            yield
            client.flushall()

    def _running(self) -> set[tuple[str, int]]:
        running = "SELECT message, attempt FROM workers_turn WHERE stage = 'running'"
        return set(self.stack.sql(running))

    def _busy_worker(self) -> str:
        """Wait for a worker to be inside a turn: a fault that hits nothing shows nothing."""

        def busy() -> list[str]:
            running = self._running()
            starts = traps.read_starts(self.folder)
            pids = {start.pid for start in starts if (start.order, start.attempt) in running}
            return [name for name in WORKERS if self.stack.pid(name) in pids]

        return self.dice.choice(self._send_orders_until(busy))

    def _send_orders_until(self, condition):
        def met():
            return condition() or self.send_order()

        return wait_until(met, timeout=180, interval=0.2)


FAULTS = {
    "kill a worker": Saboteur.kill_worker,
    "freeze a worker": Saboteur.freeze_worker,
    "freeze a worker before its commit": partial(Saboteur.freeze_worker, place=traps.BEFORE_COMMIT),
    "freeze a worker inside its commit": partial(Saboteur.freeze_worker, place=traps.INSIDE_COMMIT),
    "kill Redis": partial(Saboteur.kill, name="redis"),
    "flush Redis": Saboteur.flush_redis,
    "crash Postgres": partial(Saboteur.kill, name="postgres"),
    "stop S3": partial(Saboteur.kill, name="s3"),
    "restart web": partial(Saboteur.kill, name="web"),
}


def deal(dice: random.Random, *, times: int) -> list[str]:
    """Every fault `times` times, shuffled."""
    return dice.sample([*FAULTS] * times, len(FAULTS) * times)


def crash(stack, name: str) -> None:
    """SIGKILL a process with all its children, which Postgres puts in groups of their own."""
    parent = psutil.Process(stack.pid(name))
    parent.suspend()
    children = parent.children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    stack.kill(name)
