"""Loaded by the benchmark's workers: the reference agent, its instant model and the empty task."""

import json
import time

import workers.asking
from benchmarks.turns import reference
from tenants.redis import redis_client
from turnkeep import Agent, State, Turn
from turnkeep.agents.model import Reply, ToolCall, Usage
from workers.celery import app


class Counter(State):
    count: int = 0


desk = Agent("desk", instructions=reference.INSTRUCTIONS, state=Counter)


@desk.on_message
def handle(turn: Turn[Counter], message: str) -> str:
    turn.state.count += 1
    return turn.ask(message)


class InstantModel:
    def complete(self, step, on_text, timeout):
        assert reference.STICKY["name"] in step.system
        last = step.messages[-1]
        if last.role == "tool":
            on_text(reference.REPLY)
            return Reply(reference.REPLY, usage=Usage(900, 20))
        arguments = json.dumps({"key": reference.NOTE_KEY, "content": reference.note(last.content)})
        return Reply(tool_calls=(ToolCall("1", "remember_note", arguments),), usage=Usage(850, 30))


# Below the journal and the ledger, where a provider's adapter would be.
workers.asking.OfflineModel = InstantModel


@app.task
def empty() -> None:
    pass


@app.task
def report_start() -> None:
    started = time.monotonic()
    redis_client().rpush("started", started)
