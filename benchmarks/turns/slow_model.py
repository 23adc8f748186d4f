"""An OpenAI-compatible server that plays the reference turn and costs almost no CPU.

The first part of the path is how long it thinks: /1/v1 waits a second, /0/v1 does not.
"""

import asyncio
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from benchmarks.turns import reference

_ARGUMENTS = json.dumps({"key": reference.NOTE_KEY, "content": reference.note("see the neighbour")})
_CALL = {"index": 0, "id": "1", "function": {"name": "remember_note", "arguments": _ARGUMENTS}}


@contextmanager
def slow_model() -> Iterator[str]:
    """The address of the server, which runs in a process of its own."""
    with subprocess.Popen([sys.executable, "-m", __name__], stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def _response(deltas: list[dict], reason: str) -> bytes:
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
    chunks.append({"choices": [], "usage": {"prompt_tokens": 900, "completion_tokens": 20}})
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    head = f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


_ASKS_FOR_TOOL = _response([{"tool_calls": [_CALL]}], "tool_calls")
_REPLIES = _response([{"content": f"{word} "} for word in reference.REPLY.split()], "stop")


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := (await reader.readuntil(b"\r\n\r\n")).lower():
            length = int(head.split(b"content-length:")[1].split()[0])
            last = json.loads(await reader.readexactly(length))["messages"][-1]
            await asyncio.sleep(float(head.split(b"/")[1]))
            wants_note = last["role"] == "user" and "parcel" in last["content"]
            writer.write(_ASKS_FOR_TOOL if wants_note else _REPLIES)


async def _main() -> None:
    server = await asyncio.start_server(_serve, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main())
