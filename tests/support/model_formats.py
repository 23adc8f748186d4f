"""The two wire formats: how each reads a request, what it rejects, and how it streams."""

import json
import re
import uuid
from dataclasses import dataclass, field

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class Rejected(Exception):
    """The real API would answer 400."""


def require(condition, reason):
    if not condition:
        raise Rejected(reason)


@dataclass
class Request:
    """A chat request, the same whichever format it came in."""

    kind: str
    body: dict
    headers: dict
    system: str = ""
    messages: list = field(default_factory=list)
    """Dicts of `role` (user, assistant or tool) and `content`, without the system prompt."""
    tool_names: list = field(default_factory=list)

    @property
    def model(self):
        return self.body["model"]

    @property
    def api_key(self):
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key", bearer)

    @property
    def question(self):
        """The user's latest message."""
        return next(m["content"] for m in reversed(self.messages) if m["role"] == "user")

    @property
    def tool_results(self):
        """The text of each tool result since the user's latest message."""
        asked = max(i for i, message in enumerate(self.messages) if message["role"] == "user")
        return [m["content"] for m in self.messages[asked:] if m["role"] == "tool"]

    @property
    def text(self):
        """Everything the model was shown, for checking that something is not in it."""
        return json.dumps(self.body, ensure_ascii=False)


def _check_common(body, tool_names):
    require(body.get("model"), "model: required")
    require(body.get("messages"), "messages: at least one is required")
    require(body.get("stream") is True, "stream: this server only streams")
    require(body.get("tools") != [], "tools: must not be empty")
    require(len(set(tool_names)) == len(tool_names), "tools: names must be unique")
    for name in tool_names:
        require(_TOOL_NAME.fullmatch(name), f"tools: invalid name {name!r}")


def _is_json_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class OpenAI:
    """Chat Completions, with the stricter habits of servers that apply a chat template."""

    @staticmethod
    def read(body, headers):
        names = [tool["function"]["name"] for tool in body.get("tools", [])]
        _check_common(body, names)
        request = Request("openai", body, headers, tool_names=names)
        unanswered, previous = set(), None
        for message in body["messages"]:
            role, content = message["role"], message.get("content")
            require(role in ("system", "user", "assistant", "tool"), f"unknown role {role!r}")
            require(role == "tool" or not unanswered, f"tool calls without results: {unanswered}")
            require(role == "tool" or role != previous, "roles must alternate")
            require(content or message.get("tool_calls"), f"a {role} message has no content")
            if role == "system":
                require(previous is None, "the system message must come first")
                request.system = content
            else:
                require(request.messages or role == "user", "the first message must be the user's")
                request.messages.append({"role": role, "content": content or ""})
            if role == "tool":
                require(message["tool_call_id"] in unanswered, "a tool result answers no call")
                unanswered.remove(message["tool_call_id"])
            for call in message.get("tool_calls", []):
                require(0 < len(call["id"]) <= 40, "a tool call's id must be 1 to 40 characters")
                require(call["id"] not in unanswered, "tool call ids must be unique")
                require(_TOOL_NAME.fullmatch(call["function"]["name"]), "invalid tool call name")
                require(_is_json_object(call["function"]["arguments"]), "arguments must be JSON")
                unanswered.add(call["id"])
            previous = role
        require(previous in ("user", "tool") and not unanswered, "nothing is left to answer")
        return request

    @staticmethod
    def error(status, message):
        return {"error": {"message": message, "type": "error", "param": None, "code": None}}

    @staticmethod
    def frame(payload):
        return f"data: {payload if isinstance(payload, str) else json.dumps(payload)}\n\n"

    @classmethod
    def opening(cls, request, answer):
        return [cls._chunk({"role": "assistant", "content": ""})]

    @classmethod
    def piece(cls, text):
        return cls._chunk({"content": text})

    @classmethod
    def closing(cls, request, answer):
        for index, call in enumerate(answer.calls):
            identifier = f"call_{uuid.uuid4().hex[:24]}" if call.id is None else call.id
            head = {"index": index, "id": identifier, "type": "function"}
            yield cls._chunk({"tool_calls": [{**head, "function": {"name": call.name}}]})
            for part in _halves(call.arguments):
                yield cls._chunk(
                    {"tool_calls": [{"index": index, "function": {"arguments": part}}]}
                )
        yield cls._chunk({}, "tool_calls" if answer.calls else "stop")
        if answer.usage and request.body.get("stream_options", {}).get("include_usage"):
            read, written = answer.usage
            usage = {"prompt_tokens": read, "completion_tokens": written}
            yield cls._chunk({}) | {
                "choices": [],
                "usage": usage | {"total_tokens": read + written},
            }
        yield "[DONE]"

    @staticmethod
    def _chunk(delta, finish_reason=None):
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion.chunk",
            "created": 0,
            "model": "scripted",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
        }


class Anthropic:
    """The Messages API."""

    @classmethod
    def read(cls, body, headers):
        names = [tool["name"] for tool in body.get("tools", [])]
        _check_common(body, names)
        require("anthropic-version" in headers, "anthropic-version: header is required")
        require(body.get("max_tokens", 0) > 0, "max_tokens: required")
        require(0 <= body.get("temperature", 0) <= 1, "temperature: range is 0 to 1")
        require(json.dumps(body).count('"cache_control":') <= 4, "at most 4 cache breakpoints")
        for tool in body.get("tools", []):
            require(tool["input_schema"].get("type") == "object", "input_schema: not an object")
        system = "\n\n".join(cls._text(block) for block in cls._blocks(body.get("system", [])))
        request = Request("anthropic", body, headers, system=system, tool_names=names)
        seen, unanswered = set(), set()
        for position, message in enumerate(body["messages"]):
            role = ("user", "assistant")[position % 2]
            require(message["role"] == role, "roles must alternate, starting with the user")
            require(message["content"], f"messages.{position}: content must not be empty")
            blocks = cls._blocks(message["content"])
            while blocks and blocks[0]["type"] == "tool_result":
                result = blocks.pop(0)
                require(result["tool_use_id"] in unanswered, "tool_result answers no tool_use")
                require(result["content"], "tool_result: content must not be empty")
                unanswered.remove(result["tool_use_id"])
                request.messages.append({"role": "tool", "content": result["content"]})
            require(not unanswered, f"tool_use without a tool_result right after: {unanswered}")
            for use in (block for block in blocks if block["type"] == "tool_use"):
                require(role == "assistant" and names, "tool_use needs the assistant, and tools")
                require(_TOOL_NAME.fullmatch(use["id"]), "tool_use: invalid id")
                require(use["id"] not in seen, "tool_use: ids must be unique")
                require(_TOOL_NAME.fullmatch(use["name"]), "tool_use: invalid name")
                require(isinstance(use["input"], dict), "tool_use: input must be an object")
                seen.add(use["id"])
                unanswered.add(use["id"])
            if blocks:
                texts = (cls._text(block) for block in blocks if block["type"] != "tool_use")
                request.messages.append({"role": role, "content": "\n\n".join(texts)})
        require(len(body["messages"]) % 2, "the last message must be the user's")
        return request

    @staticmethod
    def _blocks(content):
        return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)

    @staticmethod
    def _text(block):
        require(block["type"] == "text", f"a {block['type']} block is out of place")
        require(block["text"].strip(), "text blocks must contain non-whitespace text")
        return block["text"]

    @staticmethod
    def error(status, message):
        kind = {401: "authentication", 429: "rate_limit", 500: "api", 529: "overloaded"}
        error = {"type": f"{kind.get(status, 'invalid_request')}_error", "message": message}
        return {"type": "error", "error": error}

    @staticmethod
    def frame(payload):
        return f"event: {payload['type']}\ndata: {json.dumps(payload)}\n\n"

    @classmethod
    def opening(cls, request, answer):
        message = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
        if answer.usage:
            message["usage"] = {"input_tokens": answer.usage[0], "output_tokens": 1}
        yield {"type": "message_start", "message": message | {"model": request.model}}
        yield {"type": "ping"}
        if answer.pieces:
            yield cls._start(0, {"type": "text", "text": ""})

    @classmethod
    def piece(cls, text):
        return cls._delta(0, {"type": "text_delta", "text": text})

    @classmethod
    def closing(cls, request, answer):
        if answer.pieces:
            yield {"type": "content_block_stop", "index": 0}
        for index, call in enumerate(answer.calls, start=1 if answer.pieces else 0):
            identifier = f"toolu_{uuid.uuid4().hex[:24]}" if call.id is None else call.id
            use = {"type": "tool_use", "id": identifier, "name": call.name, "input": {}}
            yield cls._start(index, use)
            for part in _halves(call.arguments):
                yield cls._delta(index, {"type": "input_json_delta", "partial_json": part})
            yield {"type": "content_block_stop", "index": index}
        delta = {"stop_reason": "tool_use" if answer.calls else "end_turn"}
        usage = {"usage": {"output_tokens": answer.usage[1]}} if answer.usage else {}
        yield {"type": "message_delta", "delta": delta, **usage}
        yield {"type": "message_stop"}

    @staticmethod
    def _start(index, block):
        return {"type": "content_block_start", "index": index, "content_block": block}

    @staticmethod
    def _delta(index, delta):
        return {"type": "content_block_delta", "index": index, "delta": delta}
