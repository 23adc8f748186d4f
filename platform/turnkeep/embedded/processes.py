"""Names a process beyond doubt, so that it can be found and stopped without its parent."""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

import psutil

from turnkeep.embedded.home import Home


@dataclass(frozen=True)
class ProcessRecord:
    name: str
    pid: int
    started: float  # Tells this process from a later one that was given the same pid.
    is_service: bool
    stop_signal: int
    stop_seconds: float

    def find(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if abs(start_time(process) - self.started) < 0.005 and _is_alive(process):
                return process
        return None


def start_time(process: psutil.Process) -> float:
    # Linux counts from boot, and moves the time of boot whenever the clock is corrected.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)


def running_processes(home: Home) -> list[ProcessRecord]:
    records = (ProcessRecord(**fields) for fields in home.read("processes").values())
    return [record for record in records if record.find()]


def stop_processes(records: Iterable[ProcessRecord]) -> None:
    """Stop the application first, so that its last turns can still commit, then the services."""
    ordered = sorted(records, key=lambda record: record.is_service)
    for _, group in groupby(ordered, key=lambda record: record.is_service):
        _stop_together(list(group))


def kill_group(pid: int) -> None:
    """Kill a process that leads its own group, and whatever it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _stop_together(records: list[ProcessRecord]) -> None:
    began = time.monotonic()
    families = {}
    for record in records:
        if process := record.find():
            with suppress(psutil.NoSuchProcess):
                families[record] = [process, *process.children(recursive=True)]
                process.send_signal(record.stop_signal)
                process.resume()  # A frozen process would never see the signal.
    for record, family in families.items():
        _wait_for_exit(family[:1], deadline=began + record.stop_seconds)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        _wait_for_exit(family, deadline=time.monotonic() + 5)


def _wait_for_exit(processes: list[psutil.Process], *, deadline: float) -> None:
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        if not process.is_running():
            return False
        # The first thread reads as a zombie while the others still hold the process's ports.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False
