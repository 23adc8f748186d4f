"""Chat Completions and embeddings: OpenAI, and the many servers that follow its format."""

import json
import math
from dataclasses import dataclass, field
from functools import lru_cache

import httpx2
import openai

from tenants import outbound
from turnkeep.agents.errors import ProviderError
from turnkeep.agents.model import Message, Step
from turnkeep.agents.values import Json, clean_json, clean_text
from turnkeep.providers import remote
from turnkeep.providers.remote import Declined, Draft, DraftCall, count_of, text_of
from turnkeep.providers.transcript import is_json_object, valid_messages, valid_tools

VENDOR_URL = "https://api.openai.com/v1"
_EMBEDDING_BATCH = 64


@lru_cache(maxsize=1024)
def _client(base_url: str, api_key: str) -> openai.OpenAI:
    client = openai.OpenAI(
        base_url=base_url or VENDOR_URL,
        api_key=api_key or remote.NO_KEY,
        http_client=outbound.shared_client(),
        timeout=remote.stream_timeout(),
        max_retries=0,
    )
    # The SDK fills these from the operator's OPENAI_* variables, and has no option not to.
    client.admin_api_key = client.organization = client.project = None
    client._custom_headers = {}
    return client


class OpenAIModel(remote.RemoteModel):
    def __init__(self, *, base_url: str, api_key: str, model: str) -> None:
        super().__init__(api_key=api_key, model=model)
        self._client = _client(base_url, api_key)
        # OpenAI's reasoning models reject the old name, and some other servers ignore the new.
        is_vendor = self._client.base_url.host.endswith((".openai.com", ".azure.com"))
        self._length_field = "max_completion_tokens" if is_vendor else "max_tokens"
        self._asks_for_usage = True

    def _open(self, step: Step) -> tuple[httpx2.Response, Draft]:
        body = self._body(step)
        try:
            with remote.unwrapped(openai.APIError):
                stream = self._client.post(
                    "/chat/completions",
                    body=body,
                    cast_to=object,
                    stream=True,
                    stream_cls=openai.Stream[object],
                )
        except Declined as error:
            if not self._adapt(body, error):
                raise
            return self._open(step)
        return stream.response, _Draft()

    def _adapt(self, sent: dict[str, Json], error: Declined) -> bool:
        """Learn from a server that rejects one of the two fields on which servers differ."""
        if error.status not in (400, 422):
            return False
        if "stream_options" in sent and "stream_options" in str(error):
            self._asks_for_usage = False
            return True
        if "max_tokens" in sent and "max_completion_tokens' instead" in str(error):
            self._length_field = "max_completion_tokens"
            return True
        return False

    def _body(self, step: Step) -> dict[str, Json]:
        system = (
            [{"role": "system", "content": step.system}] if clean_text(step.system).strip() else []
        )
        messages = valid_messages((*step.history, *step.messages))
        optional = {
            "tools": [{"type": "function", "function": vars(t)} for t in valid_tools(step)] or None,
            "temperature": step.temperature,
            self._length_field: step.max_tokens,
            "stream_options": {"include_usage": True} if self._asks_for_usage else None,
        }
        return {
            "model": self._model,
            "messages": clean_json([*system, *map(_message, messages)]),
            "stream": True,
            **{name: value for name, value in optional.items() if value is not None},
        }


def _message(message: Message) -> dict[str, Json]:
    wire: dict[str, Json] = {"role": message.role, "content": message.content or None}
    if message.role == "tool":
        wire["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        wire["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.tool_calls
        ]
    return wire


@dataclass
class _Draft(Draft):
    latest: dict[int | None, DraftCall] = field(default_factory=dict)

    def add(self, data: str) -> str:
        if data.startswith("[DONE]"):
            self.complete = self.last_event_seen = True
            return ""
        chunk = json.loads(data)
        choice = (chunk.get("choices") or [{}])[0]
        if error := chunk.get("error") or choice.get("error"):
            raise Declined(_status(error), error)
        if usage := chunk.get("usage"):
            # Totals so far, with cached tokens already included.
            self.input_tokens = count_of(usage.get("prompt_tokens"))
            self.output_tokens = count_of(usage.get("completion_tokens"))
        if reason := choice.get("finish_reason"):
            self._finish(reason)
        delta = choice.get("delta") or {}
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part)
        return _text(delta.get("content") or delta.get("refusal"))

    def _finish(self, reason: str) -> None:
        if reason == "error":
            raise Declined(502, "it failed in the middle of the reply.")
        self.complete = True
        self.out_of_tokens = reason == "length"

    def _add_to_call(self, part: dict[str, Json]) -> None:
        function = part.get("function") or {}
        call_id, name = text_of(part.get("id")), text_of(function.get("name"))
        arguments = text_of(function.get("arguments"))
        call = self.latest.get(part.get("index"))
        if call is None or _starts_another(call, DraftCall(call_id, name, arguments)):
            call = self.latest[part.get("index")] = DraftCall()
            self.calls.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        call.arguments += arguments


def _starts_another(call: DraftCall, part: DraftCall) -> bool:
    """Some servers give every call the same index or none; others repeat the name in each part."""
    if not (call.name and part.name):
        return False
    if part.name != call.name or part.id not in ("", call.id):
        return True
    return part.arguments.lstrip().startswith("{") and is_json_object(call.arguments)


def _text(content: Json) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return text_of(content)


def _status(error: Json) -> int:
    """The HTTP status that an error inside a stream stands for."""
    match error:
        case {"code": int(code)} if 400 <= code < 600:
            return code
        case {"type": "invalid_request_error"}:
            return 400
    return 502


def list_models(*, base_url: str, api_key: str) -> list[str]:
    with remote.unwrapped(openai.APIError):
        listing: Json = _client(base_url, api_key).get("/models", cast_to=object)
    models = listing if isinstance(listing, list) else listing["data"] or []
    return [text_of(model["id"]) for model in models]


def embed(*, base_url: str, api_key: str, model: str, texts: list[str]) -> list[list[float]]:
    vectors: list[list[float]] = []
    for start in range(0, len(texts), _EMBEDDING_BATCH):
        batch = [clean_text(text) or " " for text in texts[start : start + _EMBEDDING_BATCH]]
        body = {"model": model, "input": batch, "encoding_format": "float"}
        with remote.unwrapped(openai.APIError):
            result: Json = _client(base_url, api_key).post("/embeddings", body=body, cast_to=object)
        items = sorted(result["data"], key=lambda item: item.get("index") or 0)
        vectors += ([float(number) for number in item["embedding"]] for item in items)
    if len(vectors) != len(texts) or len({len(vector) for vector in vectors}) > 1:
        raise ProviderError("The provider did not return one vector of one length for each text.")
    if not all(vector and math.isfinite(sum(vector)) for vector in vectors):
        raise ProviderError("The provider returned a vector that is empty or not finite.")
    return vectors
