import sys

from turnkeep import Agent, State


class Count(State):
    count: int = 0


counter = Agent("counter", state=Count)


@counter.on_message
def count(turn, message):
    turn.state.count += 1
    return f"{message}:{turn.state.count}"


shouter = Agent("shouter")


@shouter.on_message
def shout(turn, message):
    turn.ask("Think first.", draft=True)
    return turn.ask(message).upper()


chain = Agent("chain")


@chain.on_message
def follow_up(turn, message):
    """`fail` queues a job and then raises; a number queues that many generations."""
    if message == "fail":
        turn.enqueue("bot", "0")
        raise RuntimeError("after enqueue")
    if int(message):
        turn.enqueue("bot", str(int(message) - 1))
    return message


quitter = Agent("quitter")


@quitter.on_message
def leave(turn, message):
    sys.exit(3)


reserved = Agent("reserved", tenants=["someone-else"])

asking_counter = Agent("asking-counter", state=Count)


@asking_counter.on_message
def count_and_ask(turn, message):
    turn.state.count += 1
    return turn.ask(message)
