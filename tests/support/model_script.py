"""What a test can make the scripted model do. Import these from `model_server`."""

import json
import threading
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    id: str | None = None


@dataclass(frozen=True)
class Answer:
    pieces: tuple[str, ...] = ()
    calls: tuple[Call, ...] = ()
    usage: tuple[int, int] | None = (10, 5)
    pause: float = 0
    cut: bool = False
    gate: threading.Event | None = None
    gate_after: int = 0
    events: tuple | None = None
    status: int = 200
    error: str = ""
    headers: dict = field(default_factory=dict)

    def __add__(self, other):
        """One reply with both: `say("One moment.") + call("a") + call("b")`."""
        return replace(self, pieces=self.pieces + other.pieces, calls=self.calls + other.calls)


def say(*pieces, usage=(10, 5), pause=0):
    """Stream text, a delta per piece, `pause` seconds apart. `usage=None` reports no tokens."""
    return Answer(pieces=pieces, usage=usage, pause=pause)


def call(name, /, **arguments):
    return raw_call(name, json.dumps(arguments))


def raw_call(name, arguments, *, id=None):
    """A tool call whose arguments go out as written, valid JSON or not."""
    return Answer(calls=(Call(name, arguments, id),))


def fail(status, message="The scripted model failed.", *, retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Answer(status=status, error=message, headers=headers)


def cut(*pieces):
    """Stream these pieces, then drop the connection."""
    return Answer(pieces=pieces, cut=True)


def hold(event, then=None, *, after=0):
    """Stream `after` pieces of `then` (by default "Done."), and the rest once `event` is set."""
    return replace(then or say("Done."), gate=event, gate_after=after)


def events(*payloads):
    """Stream exactly these payloads, to imitate one server's habits."""
    return Answer(events=payloads)
