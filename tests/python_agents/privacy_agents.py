"""Agents for the tests of erasure, backups and logs."""

import logging
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from turnkeep import Agent, State


class Heard(State):
    last: str = ""


hoarder = Agent("privacy-hoarder", state=Heard)


@hoarder.on_message
def hoard(turn, message):
    """Puts the message everywhere that a turn can."""
    turn.state.last = message
    turn.remember(message)
    kept = turn.files.create(f"{message}.txt", f"kept {message}")
    turn.files.create("draft.txt", f"draft {message}")
    turn.visitor_store.set(f"said/{message}", {"text": message, "file": kept})
    turn.enqueue("bot", f"later {message}", run_at=datetime.now(UTC) + timedelta(days=1))
    turn.enqueue("bot", f"soon {message}")
    return turn.ask(message)


straggler = Agent("privacy-straggler")


@straggler.on_message
def straggle(turn, message):
    """Waits for a file to appear, then goes on writing as if nothing had happened."""
    signals = Path(turn.env["SIGNALS"])
    turn.ask(message)
    (signals / "waiting").touch()
    while not (signals / "go").exists():
        time.sleep(0.02)
    try:
        turn.files.create("late.txt", message)
    finally:
        (signals / "done").touch()
    turn.visitor_store.set("late", message)
    return message


careless = Agent("privacy-careless")


@careless.on_message
def blurt(turn, message):
    logging.getLogger(__name__).warning("Signing in with %s", turn.env["TOKEN"])
    raise ValueError(f"Cannot understand {message}")


signer = Agent("privacy-signer")


@signer.on_message
def sign(turn, message):
    token = turn.env["TOKEN"]
    return f"{turn.ask(message)} {turn.ask('again')} {token}"
