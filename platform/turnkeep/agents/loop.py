"""The model and tool loop."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from turnkeep.agents import limits
from turnkeep.agents.errors import AgentError, InvalidInput, ToolError, TurnFailed
from turnkeep.agents.feature import Feature, Middleware, Proceed
from turnkeep.agents.history import window
from turnkeep.agents.model import Message, Reply, Step, ToolCall, Usage
from turnkeep.agents.output import output_instructions, parse_output
from turnkeep.agents.runtime import Audience, Runtime
from turnkeep.agents.state import fill_in
from turnkeep.agents.trace import Trace
from turnkeep.agents.values import Json, clean_text

if TYPE_CHECKING:
    from turnkeep.agents.turn import Turn

OUTPUT_CORRECTIONS = 2


class Loop:
    def __init__(self, turn: "Turn[Any]", runtime: Runtime, features: Sequence[Feature]) -> None:
        self.trace = Trace()
        self._turn = turn
        self._runtime = runtime
        self.running_call: ToolCall | None = None
        self._steps = 0
        self._inside: list[Middleware] = []
        self._middleware = [wrapper for feature in features for wrapper in feature.middleware]
        self._tools = {
            tool.spec.name: tool
            for feature in features
            for tool in feature.tools
            if tool.widget or not runtime.from_widget
        }

    def ask(self, question: str, schema: dict[str, Json] | None, audience: Audience) -> str:
        messages = [Message("user", question)]
        text = self._answer(messages, schema, audience)
        for _ in range(OUTPUT_CORRECTIONS):
            if not (problem := _misfit(text, schema)):
                break
            messages.append(Message("user", f"{problem} Reply again with only the corrected JSON."))
            text = self._answer(messages, schema, audience)
        return text

    def _answer(
        self, messages: list[Message], schema: dict[str, Json] | None, audience: Audience
    ) -> str:
        """Go on until the model calls no tool. Its last words are the answer."""
        text = ""
        while True:
            reply, offered = self._step(messages, schema, audience)
            messages.append(Message("assistant", reply.text, reply.tool_calls))
            text = reply.text if reply.text.strip() else text
            if not reply.tool_calls:
                return text
            messages.extend(self._call_tool(call, offered, audience) for call in reply.tool_calls)

    def _step(
        self, messages: list[Message], schema: dict[str, Json] | None, audience: Audience
    ) -> tuple[Reply, list[str]]:
        """The reply, and the tools that middleware left on offer."""
        self._steps += 1
        if self._steps > limits.STEPS.maximum:
            raise TurnFailed(f"The model was still not done at {limits.STEPS}.")
        offered = list(self._tools)

        def innermost(step: Step) -> Reply:
            offered[:] = (tool.name for tool in step.tools if tool.name in self._tools)
            return self._call_model(step, audience)

        proceed: Proceed = innermost
        for wrapper in reversed(self._middleware):
            if wrapper not in self._inside:  # Middleware that asks does not wrap its own question.
                proceed = partial(self._wrapped, wrapper, proceed)
        return proceed(self._first_draft(messages, schema)), offered

    def _wrapped(self, wrapper: Middleware, proceed: Proceed, step: Step) -> Reply:
        outer = self._inside
        self._inside = [*outer, wrapper] if wrapper in self._turn.agent.wrappers else outer
        try:
            return _checked(wrapper, wrapper(self._turn, step, proceed))
        finally:
            self._inside = outer

    def _first_draft(self, messages: list[Message], schema: dict[str, Json] | None) -> Step:
        agent = self._turn.agent
        step = Step(
            messages=tuple(messages),
            instructions=fill_in(agent.instructions, self._turn.state),
            history=window(self._runtime.history, agent.memory.conversation),
            tools=tuple(tool.spec for tool in self._tools.values()),
            temperature=agent.temperature,
            max_tokens=agent.max_tokens,
            output_schema=schema,
        )
        return step if schema is None else step.with_instructions(output_instructions(schema))

    def _call_model(self, step: Step, audience: Audience) -> Reply:
        self._runtime.check_wanted()
        started, replayed, reply = time.monotonic(), True, None

        def live() -> Json:
            nonlocal replayed
            replayed = False
            return _storable(self._runtime.ask_model(step, audience.text))

        audience.begin()
        # Context and history are left out: an edit to them must not make a replay pay again.
        request = [(m.role, m.content, m.tool_call_id) for m in step.messages]
        try:
            reply = _restored(self._runtime.journal.call("model", request, live))
        finally:
            self.trace.model_step(step, reply, started, replayed)
        if replayed:
            audience.text(reply.text)
        return reply

    def _call_tool(self, call: ToolCall, offered: list[str], audience: Audience) -> Message:
        self._runtime.check_wanted()
        started, result = time.monotonic(), None
        outer_call, self.running_call = self.running_call, call
        try:
            if call.name not in offered:
                known = ", ".join(offered) or "none"
                raise ToolError(f"Unknown tool {call.name!r}. The tools are: {known}.")
            audience.tool(call)
            content = self._tools[call.name].call(self._turn, call.arguments)
            result = Message("tool", content, tool_call_id=call.id)
        except ToolError as error:
            content = clean_text(f"Error: {error}")
            result = Message("tool", content, tool_call_id=call.id, is_error=True)
        finally:
            self.running_call = outer_call
            self.trace.tool_call(call, result, started)
        return result


def _checked(wrapper: Middleware, reply: object) -> Reply:
    if not isinstance(reply, Reply):
        name = getattr(wrapper, "__name__", wrapper)
        raise AgentError(
            f"The middleware {name} must return a reply, as in `return proceed(step)`."
        )
    return reply


def _misfit(text: str, schema: dict[str, Json] | None) -> str | None:
    try:
        if schema is not None:
            parse_output(text, schema)
    except InvalidInput as error:
        return str(error)
    return None


def _storable(reply: Reply) -> Json:
    calls = [[clean_text(part) for part in (c.id, c.name, c.arguments)] for c in reply.tool_calls]
    return {"text": clean_text(reply.text), "calls": calls, "usage": asdict(reply.usage)}


def _restored(stored: Json) -> Reply:
    calls = tuple(ToolCall(*call) for call in stored["calls"])
    return Reply(stored["text"], calls, Usage(**stored["usage"]))
