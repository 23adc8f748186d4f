"""The agent that wrote `tests/upgrades/stored`. Its journals replay only while it is unchanged."""

from turnkeep import Agent, State


class Shelf(State):
    count: int = 0


archivist = Agent("archivist", state=Shelf)


@archivist.on_message
def archive(turn, message):
    turn.state.count += 1
    turn.remember(message)
    turn.visitor_store.set("latest", turn.files.create("message.txt", message))
    total = turn.store.update("stats/messages", lambda count: count + 1, default=0)
    signed = turn.env["TOKEN"] == "hunter2"
    return f"{turn.ask(message)} {turn.ask('And?')} {turn.state.count} {total} {signed}"
