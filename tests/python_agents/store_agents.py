"""Agents for the end-to-end tests of the store, files, typed state and env."""

import json
import logging
from pathlib import Path

from examples.python.expenses import expenses
from turnkeep import Agent, State, ToolError, Turn, with_memory

__all__ = ["expenses"]

log = logging.getLogger(__name__)

counter = Agent("store-counter")


@counter.on_message
def count(turn, message):
    for key in message.split():
        turn.store.update(key, lambda n: n + 1, default=0)


class Visits(State):
    count: int = 0
    items: list[str] = []


clerk = Agent("store-clerk", instructions="Visit {{state.count}}.", state=Visits)
clerk.middleware(with_memory("shop"))
clerk.middleware(with_memory())


@clerk.on_message
def serve(turn: Turn[Visits], message: str) -> str:
    turn.state.count += 1
    return turn.ask(message)


@clerk.tool
def add_item(turn: Turn[Visits], item: str | int) -> None:
    turn.state.items.append(item)


@clerk.tool
def set_count(turn: Turn[Visits], count: str) -> None:
    turn.state.count = count


@clerk.tool
def save_profile(turn: Turn, text: str) -> None:
    turn.visitor_store.set("profile", text)


@clerk.tool
def make_file(turn: Turn, text: str, key: str = "") -> str:
    file = turn.files.create("made.txt", text)
    if key:
        turn.store.set(key, {"document": file})
    return file.id


@clerk.tool
def read_file(turn: Turn, key: str) -> str:
    file = turn.store.get(key).value["document"]
    return "gone" if file.gone else turn.files.read(file).decode()


@clerk.tool
def refuse() -> None:
    raise ToolError("Not today.")


@clerk.tool
def crash() -> None:
    raise RuntimeError("The tool broke.")


leaky = Agent("store-leaky")


@leaky.on_message
def leak(turn, message):
    token = turn.env["TOKEN"]
    log.warning("The leaky agent is using %s", token)
    turn.store.set("copy", {"token": token})
    turn.ask("go")
    if message == "fail":
        raise RuntimeError(f"The service refused {token}")
    if message == "write":
        turn.env["TOKEN"] = "changed"
    return f"{len(token)} {turn.env['REGION']}"


@leaky.tool
def fetch(turn: Turn, padding: int = 0) -> str:
    return "x" * padding + turn.env["TOKEN"]


replayed = Agent("store-replayed")


@replayed.on_message
def work(turn, effects):
    """Reads, makes a file, causes an effect and asks the model, reading again between steps."""

    def append_line(key):
        with Path(effects).open("a") as lines:
            print(key, file=lines)

    seen = [turn.store.get("price").value, [child.name for child in turn.store.list("stock")]]
    file = turn.files.create("quote.txt", json.dumps(seen))
    turn.once("notify", append_line)
    first = turn.ask(file.id)
    seen.append(turn.store.get("discount").value)
    second = turn.ask("second")
    turn.store.set("quote", {"seen": seen, "file": file, "answers": [first, second]})
    turn.store.update("quotes", lambda n: n + 1, default=0)
