"""The reference turn in LangGraph, with its Postgres saver and store.

It gets every advantage its docs offer: no queue, a connection of its own with prepared statements,
plain nodes rather than the prebuilt agent, and the sticky notes read once per turn.
"""

import secrets
from dataclasses import dataclass
from typing import Annotated, TypedDict

import psycopg
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import _messages_delta_reducer, add_messages
from langgraph.runtime import Runtime
from langgraph.store.postgres import PostgresStore
from psycopg.rows import dict_row

from benchmarks.turns import reference


class Whole(TypedDict):
    messages: Annotated[list, add_messages]
    count: int


class Delta(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]
    count: int


MODES = {
    "LangGraph": (Whole, "async"),
    'LangGraph, "exit"': (Whole, "exit"),
    "LangGraph, delta": (Delta, "async"),
    'LangGraph, delta and "exit"': (Delta, "exit"),
}


@dataclass
class Context:
    visitor: str
    system: SystemMessage | None = None


def model(state, runtime: Runtime[Context]):
    context = runtime.context
    if context.system is None:
        sticky = runtime.store.search(("notes", context.visitor), filter={"sticky": True})
        lines = [reference.INSTRUCTIONS, *(note.value["content"] for note in sticky)]
        context.system = SystemMessage("\n".join(lines))
    prompt = [context.system, *state["messages"][-reference.HISTORY :]]
    assert reference.STICKY["name"] in prompt[0].content
    if isinstance(prompt[-1], ToolMessage):
        return {"messages": [AIMessage(reference.REPLY)], "count": state["count"] + 1}
    arguments = {"key": reference.NOTE_KEY, "content": reference.note(prompt[-1].content)}
    call = {"id": "1", "name": "remember_note", "args": arguments}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def tools(state, runtime: Runtime[Context]):
    (call,) = state["messages"][-1].tool_calls
    note = {"content": call["args"]["content"], "sticky": False}
    runtime.store.put(("notes", runtime.context.visitor), call["args"]["key"], note)
    return {"messages": [ToolMessage("saved", tool_call_id=call["id"])]}


def after_model(state):
    return "tools" if state["messages"][-1].tool_calls else END


class Rival:
    def __init__(self, url: str, mode: str) -> None:
        state, self.durability = MODES[mode]
        options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        saver = PostgresSaver(psycopg.connect(url, **options))
        self.store = PostgresStore(psycopg.connect(url, **options))
        saver.setup()
        self.store.setup()
        graph = StateGraph(state, context_schema=Context)
        graph.add_node(model).add_node(tools).add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", after_model, ["tools", END])
        self.graph = graph.compile(checkpointer=saver, store=self.store)

    def regular(self) -> str:
        """A new visitor with the reference history and sticky notes."""
        visitor = secrets.token_hex(8)
        for key, content in reference.STICKY.items():
            self.store.put(("notes", visitor), key, {"content": content, "sticky": True})
        kinds = {"user": HumanMessage, "assistant": AIMessage}
        messages = [
            kinds[role](text, id=secrets.token_hex(8)) for role, text in reference.history()
        ]
        self.graph.update_state(_thread(visitor), {"messages": messages, "count": 0}, "model")
        return visitor

    def take_turn(self, visitor: str, number: int) -> None:
        state = self.graph.invoke(
            {"messages": [HumanMessage(reference.question(number))]},
            _thread(visitor),
            context=Context(visitor),
            durability=self.durability,
        )
        assert len(state["messages"]) == reference.HISTORY + 4 * state["count"]


def _thread(visitor: str) -> dict:
    return {"configurable": {"thread_id": visitor}}
