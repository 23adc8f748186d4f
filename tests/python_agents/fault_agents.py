"""Agents that wait, hang or kill their worker, for the tests of faults."""

import os
import signal
import time
from pathlib import Path

from turnkeep import Agent, State


class Account(State):
    count: int = 0
    plan: str = "free"
    archive: str = ""


troubled = Agent("troubled", state=Account)


@troubled.on_message
def obey(turn, message):
    match message.split(maxsplit=1):
        case ["idle"]:
            return "Nothing changed."
        case ["count"]:
            reply = "Counted."
        case ["poison"]:
            os.kill(os.getpid(), signal.SIGKILL)
        case ["spin"]:
            while True:
                time.sleep(0.05)
        case ["block"]:
            time.sleep(3600)
        case ["wait", folder]:
            reply = _wait_for_a_sign(Path(folder))
        case ["file"]:
            turn.ask("Shall I?")
            turn.store.set("report", turn.files.create("report.txt", "All is well."))
            reply = "Filed."
        case ["total"]:
            reply = str(turn.store.update("total", lambda total: total + 1, default=0))
        case ["archive", text]:
            reply, turn.state.archive = f"Was {len(turn.state.archive)}.", text
        case ["plan"]:
            reply = turn.ask(f"Describe {turn.state.plan}.") + turn.ask("Anything else?")
        case _:
            reply = turn.ask(message)
    turn.state.count += 1
    return reply


def _wait_for_a_sign(folder):
    with (folder / "runs").open("a") as runs:
        runs.write("run\n")
    while not (folder / "go").exists():
        time.sleep(0.02)
    return "Went."


mumbler = Agent("mumbler")


@mumbler.tool
def mumble() -> str:
    """Return text that Postgres cannot store."""
    return "a\x00b\ud83d"
