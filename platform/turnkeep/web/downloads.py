"""Sends a stream as an attachment, a chunk at a time."""

import asyncio
from typing import IO

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from turnkeep.agents.files import CHUNK_BYTES


def download(stream: IO[bytes], *, name: str, size: int | None = None) -> StreamingHttpResponse:
    """The response closes `stream`. Whatever the file holds, no browser will render it."""
    response = StreamingHttpResponse(_Chunks(stream), content_type="application/octet-stream")
    response["Content-Disposition"] = content_disposition_header(True, name) or "attachment"
    response["X-Content-Type-Options"] = "nosniff"
    response["Cache-Control"] = "private, no-store"
    response["X-Accel-Buffering"] = "no"
    if size is not None:
        response["Content-Length"] = size
    return response


class _Chunks:
    """Asynchronous, because under ASGI Django reads a synchronous iterator whole first."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def __aiter__(self) -> "_Chunks":
        return self

    async def __anext__(self) -> bytes:
        if chunk := await asyncio.to_thread(self._stream.read, CHUNK_BYTES):
            return chunk
        raise StopAsyncIteration

    def close(self) -> None:
        self._stream.close()
