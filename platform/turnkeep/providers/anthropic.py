"""Anthropic's Messages API."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

import anthropic
import httpx2

from tenants import outbound
from turnkeep.agents.model import Message, Step
from turnkeep.agents.values import Json, clean_json, clean_text
from turnkeep.providers import remote
from turnkeep.providers.remote import Declined, Draft, DraftCall, count_of, text_of
from turnkeep.providers.transcript import valid_messages, valid_tools

VENDOR_URL = "https://api.anthropic.com"
_DEFAULT_MAX_TOKENS = 8192
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_ERROR_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


@lru_cache(maxsize=1024)
def _client(base_url: str, api_key: str) -> anthropic.Anthropic:
    api_key = api_key or remote.NO_KEY
    client = anthropic.Anthropic(
        # The SDK adds /v1, which people used to OpenAI's base URLs write themselves.
        base_url=base_url.rstrip("/").removesuffix("/v1") or VENDOR_URL,
        api_key=api_key,
        http_client=outbound.shared_client(),
        timeout=remote.stream_timeout(),
        max_retries=0,
        open_telemetry=False,
    )
    # Replaces the operator's ANTHROPIC_CUSTOM_HEADERS, which the SDK has no option to ignore.
    # It sends the key as a bearer token, but some compatible servers read only this header.
    client._custom_headers = {"X-Api-Key": api_key}
    return client


class AnthropicModel(remote.RemoteModel):
    def __init__(self, *, base_url: str, api_key: str, model: str) -> None:
        super().__init__(api_key=api_key, model=model)
        self._client = _client(base_url, api_key)

    def _open(self, step: Step) -> tuple[httpx2.Response, Draft]:
        with remote.unwrapped(anthropic.APIError):
            stream = self._client.post(
                "/v1/messages",
                body=self._body(step),
                cast_to=object,
                stream=True,
                stream_cls=anthropic.Stream[object],
            )
        return stream.response, _Draft()

    def _body(self, step: Step) -> dict[str, Json]:
        tools: list[dict[str, Json]] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in valid_tools(step)
        ]
        instructions = _text_blocks(step.instructions)
        # The cache holds everything up to the mark: the tools, then the instructions.
        for block in (instructions or tools)[-1:]:
            block["cache_control"] = {"type": "ephemeral"}
        messages = (*step.history, *step.messages)
        body = {
            "model": self._model,
            "max_tokens": step.max_tokens or _DEFAULT_MAX_TOKENS,
            "temperature": None if step.temperature is None else min(step.temperature, 1),
            "tools": tools or None,
            "system": instructions + _text_blocks("\n\n".join(step.context)) or None,
            "messages": _turns(messages if tools else map(_as_plain_text, messages)),
            "stream": True,
        }
        return {name: value for name, value in body.items() if value is not None}


def _as_plain_text(message: Message) -> Message:
    """Tool blocks are only valid in a request that defines tools."""
    if message.role == "tool":
        return Message("user", f"[The tool returned: {message.content}]")
    calls = (f"[Called {call.name} with {call.arguments}]" for call in message.tool_calls)
    return Message(message.role, "\n".join(filter(None, (message.content, *calls))))


def _turns(messages: Iterable[Message]) -> list[dict[str, Json]]:
    sides = groupby(valid_messages(messages), lambda m: "user" if m.role == "tool" else m.role)
    return [
        {"role": role, "content": [block for message in side for block in _blocks(message)]}
        for role, side in sides
    ]


def _blocks(message: Message) -> list[dict[str, Json]]:
    if message.role == "tool":
        result = {"tool_use_id": message.tool_call_id, "content": clean_text(message.content)}
        return [{"type": "tool_result", **result, "is_error": message.is_error}]
    return _text_blocks(message.content) + [
        {
            "type": "tool_use",
            "id": c.id,
            "name": c.name,
            "input": clean_json(json.loads(c.arguments)),
        }
        for c in message.tool_calls
    ]


def _text_blocks(text: str) -> list[dict[str, Json]]:
    text = clean_text(text)
    return [{"type": "text", "text": text}] if text.strip() else []


@dataclass
class _Draft(Draft):
    by_index: dict[int, DraftCall] = field(default_factory=dict)
    given_whole: dict[int, str] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)

    def add(self, data: str) -> str:
        match json.loads(data):
            case {"delta": {"type": "text_delta", "text": str(text)}}:
                return text
            case {"content_block": {"type": "text", "text": str(text)}}:
                return text
            case {"content_block": {"type": "tool_use"} as block, "index": index}:
                self.calls.append(DraftCall(text_of(block.get("id")), text_of(block.get("name"))))
                self.by_index[index] = self.calls[-1]
                self.given_whole[index] = text_of(block.get("input"))
            case {"delta": {"partial_json": str(part)}, "index": index} if index in self.by_index:
                self.by_index[index].arguments += part
            case {"type": "content_block_stop", "index": index} if index in self.by_index:
                call = self.by_index[index]
                call.arguments = call.arguments or self.given_whole[index]
            case {"type": "message_start", "message": message}:
                self._count(message.get("usage"))
            case {"type": "message_delta", "delta": delta} as event:
                self._count(event.get("usage"))
                self.out_of_tokens = delta.get("stop_reason") == "max_tokens"
            case {"type": "message_stop"}:
                self.complete = self.last_event_seen = True
            case {"error": dict(error)}:
                raise Declined(_ERROR_STATUSES.get(error.get("type", ""), 500), error)
        return ""

    def _count(self, usage: dict[str, Json] | None) -> None:
        """Each figure is a total so far, and an event may leave out those that have not changed."""
        self.counts |= {name: value for name, value in (usage or {}).items() if count_of(value)}
        self.input_tokens = sum(self.counts.get(name, 0) for name in _INPUT_COUNTS)
        self.output_tokens = self.counts.get("output_tokens", 0)


def list_models(*, base_url: str, api_key: str) -> list[str]:
    with remote.unwrapped(anthropic.APIError):
        listing: Json = _client(base_url, api_key).get("/v1/models?limit=1000", cast_to=object)
    return [text_of(model["id"]) for model in listing["data"]]
