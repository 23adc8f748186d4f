"""The folder that the driver shares with the workers: traps go in, a log of starts comes out."""

import os
import signal
from pathlib import Path
from typing import NamedTuple

SETTING = "FAULT_RUN_FOLDER"
BEFORE_COMMIT, INSIDE_COMMIT = "before-commit", "inside-commit"


class Start(NamedTuple):
    """The agent's code began to run."""

    order: str
    attempt: int
    pid: int
    at: float


def set_trap(folder: Path, pid: int, place: str) -> None:
    (folder / f"{pid}-{place}").touch()


def freeze_if_set(place: str) -> None:
    try:
        Path(os.environ[SETTING], f"{os.getpid()}-{place}").unlink()
    except FileNotFoundError:
        return
    signal.raise_signal(signal.SIGSTOP)


def log_start(*start: object) -> None:
    with Path(os.environ[SETTING], "starts").open("a") as log:
        log.write(" ".join(map(str, start)) + "\n")


def read_starts(folder: Path) -> list[Start]:
    log = folder / "starts"
    lines = map(str.split, log.read_text().splitlines() if log.exists() else ())
    return [Start(order, int(attempt), int(pid), float(at)) for order, attempt, pid, at in lines]
