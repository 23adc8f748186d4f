"""What the adapters share: limits, reading a stream into a reply, and telling failures apart."""

import json
import math
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz

import httpx2

from tenants import outbound
from turnkeep.agents.errors import ProviderBusy, ProviderError
from turnkeep.agents.limits import MIB, Limit
from turnkeep.agents.model import Reply, Step, ToolCall, Usage
from turnkeep.agents.values import Json, clean_text, dump_json, shorten
from turnkeep.providers.transcript import received_calls

SILENCE = Limit.from_environment("MODEL_SILENCE_SECONDS", 90, "seconds of silence")
RESPONSE = Limit.from_environment("MODEL_RESPONSE_BYTES", 64 * MIB, "bytes")
CONNECT_SECONDS = 10
NO_KEY = "none"
"""The SDKs insist on a key; local servers ignore it."""

# What reading JSON of an unexpected shape raises.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, httpx2.SSEError)


class Declined(Exception):
    """The provider's own error, from a response or from inside a stream."""

    def __init__(self, status: int, body: Json, retry_after: float | None = None) -> None:
        super().__init__(_reason(body))
        self.status = status
        self.retry_after = retry_after


@dataclass
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass
class Draft(ABC):
    """A reply being put together from the events of a stream."""

    calls: list[DraftCall] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    complete: bool = False
    out_of_tokens: bool = False
    last_event_seen: bool = False

    @abstractmethod
    def add(self, data: str) -> str:
        """Take in one event, and return the text that it adds."""

    def reply(self, step: Step, text: str) -> Reply:
        if not self.complete:
            raise ProviderBusy("The model provider's stream ended before the reply did.")
        if self.out_of_tokens and not (text or self.calls):
            raise ProviderError("The model ran out of tokens before it replied. Raise max_tokens.")
        calls = (ToolCall(c.id, clean_text(c.name), clean_text(c.arguments)) for c in self.calls)
        return Reply(text, tuple(received_calls(calls, step)), self._usage(step, text))

    def _usage(self, step: Step, text: str) -> Usage:
        if self.input_tokens and self.output_tokens:
            return Usage(self.input_tokens, self.output_tokens)
        guess = Usage.estimate(step, text + "".join(c.name + c.arguments for c in self.calls))
        read = self.input_tokens or guess.input_tokens
        return Usage(read, self.output_tokens or guess.output_tokens, estimated=True)


class RemoteModel(ABC):
    """A model behind an HTTP API. One instance serves any number of threads."""

    def __init__(self, *, api_key: str, model: str) -> None:
        self._api_key = api_key
        self._model = model

    @abstractmethod
    def _open(self, step: Step) -> tuple[httpx2.Response, Draft]:
        """Send the request. Returns the unread response, and an empty draft that can read it."""

    def complete(self, step: Step, on_text: Callable[[str], None], timeout: float) -> Reply:
        pieces = []
        with outbound.bounded(timeout=timeout, max_bytes=RESPONSE.maximum):
            with explained(self._api_key):
                response, draft = self._open(step)
            with closing(response):
                for piece in self._read(response, draft):
                    pieces.append(piece)
                    on_text(clean_text(piece))
        return draft.reply(step, clean_text("".join(pieces)))

    def _read(self, response: httpx2.Response, draft: Draft) -> Iterator[str]:
        # Not the SDKs' readers: they build a typed object per token and hide the closing event.
        events = iter(httpx2.EventSource(response, max_event_size=None))
        with explained(self._api_key):
            for event in events:
                if event.data and (piece := draft.add(event.data)):
                    yield piece
                if draft.last_event_seen:
                    break
        # Only a response that was read to its end leaves the connection fit for another.
        with suppress(outbound.OutboundError), outbound.bounded(timeout=0.1, max_bytes=0):
            next(events, None)


def stream_timeout() -> httpx2.Timeout:
    return httpx2.Timeout(SILENCE.maximum, connect=CONNECT_SECONDS)


def text_of(value: Json) -> str:
    """A field that should be text, and that some servers send as null or as parsed JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else dump_json(value)


def count_of(value: Json) -> int:
    return value if isinstance(value, int) and 0 < value < 2**31 else 0


@contextmanager
def unwrapped(sdk_error: type[Exception]) -> Iterator[None]:
    """Raise what lies beneath an SDK's errors, which is the same for every SDK."""
    try:
        yield
    except sdk_error as error:
        if isinstance(response := getattr(error, "response", None), httpx2.Response):
            raise _declined(response) from None
        raise error.__cause__ or Declined(502, str(error)) from None


def _declined(response: httpx2.Response) -> Declined:
    if response.is_redirect:
        return Declined(response.status_code, "a redirect. Set base_url to the final address.")
    body: Json = response.text
    with suppress(ValueError, RecursionError):
        body = json.loads(body)
    return Declined(response.status_code, body, _retry_after(response.headers))


@contextmanager
def explained(api_key: str) -> Iterator[None]:
    """Turn any failure into `ProviderBusy` or `ProviderError`, without the key."""
    try:
        yield
    except Declined as error:
        reason = shorten(_without_key(str(error), api_key), 500)
        message = f"The model provider answered {error.status}: {reason}"
        if error.status in (408, 409, 429) or error.status >= 500:
            raise ProviderBusy(message, retry_after=error.retry_after) from None
        raise ProviderError(message) from None
    except outbound.Silent:
        raise ProviderBusy(f"The model provider timed out: it reached {SILENCE}.") from None
    except outbound.TimedOut as error:
        raise ProviderBusy(f"The model provider timed out: {error}") from None
    except outbound.Unreachable as error:
        raise ProviderBusy(_without_key(str(error), api_key)) from None
    except outbound.OutboundError as error:
        raise ProviderError(f"The model provider cannot be used: {error}") from None
    except json.JSONDecodeError:
        raise ProviderBusy("The model provider sent broken JSON.") from None
    except (*_MALFORMED, httpx2.RemoteProtocolError) as error:
        raise ProviderError(
            "The model provider's response is not in this API's format. Check kind and base_url."
        ) from error


def _without_key(text: str, api_key: str) -> str:
    # A key this short is a placeholder such as "ollama", and may be an ordinary word.
    return text.replace(api_key, "[key]") if len(api_key) > 6 else text


def _reason(body: Json) -> str:
    match body:
        case {"error": inner} | {"message": inner} | {"detail": inner} | [inner] if inner:
            return _reason(inner)
    return re.sub(r"\s+", " ", clean_text(text_of(body))).strip() or "no reason given."


def _retry_after(headers: httpx2.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    return None
