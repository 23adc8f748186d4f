"""What it costs one web process to hold many widget streams open.

    python -m benchmarks.open_streams [--streams 2000] [--hold 40]

Each stream has a visitor and a queued turn of its own, and no worker runs, so all stay open.
After the hold, every turn is sent one piece of text, which every stream must deliver.
"""

import argparse
import asyncio
import time
from dataclasses import dataclass
from urllib.parse import urlsplit
from uuid import UUID

import httpx2
import psutil
import redis

from tests.support.api import Api
from tests.support.stack import StackHandle, environment_for_tests, temporary_stack
from tests.support.widget import ORIGIN
from turnkeep.cli.serving import raise_open_files_limit

AT_ONCE = 8
NO_RATE_LIMITS = {
    f"TURNKEEP_WIDGET_{name}_PER_MINUTE": "1000000"
    for name in ("ADDRESS_MESSAGES", "ADDRESS_SESSIONS", "MESSAGES")
}


@dataclass
class Stream:
    turn: UUID
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


async def open_stream(client: httpx2.AsyncClient, slots: asyncio.Semaphore) -> Stream:
    async with slots:
        bearer = f"Bearer {(await client.post('session')).json()['token']}"
        sent = await client.post("turns", json={"message": "Hi"}, headers={"Authorization": bearer})
        turn, url = sent.json()["id"], urlsplit(str(client.base_url))
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        writer.write(
            f"GET {url.path}turns/{turn}/events HTTP/1.1\r\nHost: {url.netloc}\r\n"
            f"Origin: {ORIGIN}\r\nAuthorization: {bearer}\r\n\r\n".encode()
        )
        await reader.readuntil(b": open")
        return Stream(UUID(turn), reader, writer)


def describe(stack: StackHandle, moment: str) -> None:
    web = psutil.Process(stack.pid("web"))
    [(connections,)] = stack.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'turnkeep'")
    print(
        f"{moment}: {web.memory_info().rss / 1e6:.0f} MB resident, {web.num_threads()} threads,"
        f" {connections} database connections",
        flush=True,
    )


async def measure(stack: StackHandle, key: str, count: int, hold: float) -> None:
    describe(stack, "idle")
    base, slots = f"{stack.url}/widget/{key}/", asyncio.Semaphore(AT_ONCE)
    async with httpx2.AsyncClient(
        base_url=base, headers={"Origin": ORIGIN}, timeout=120, trust_env=False
    ) as client:
        streams = await asyncio.gather(*(open_stream(client, slots) for _ in range(count)))
    describe(stack, f"{count:,} streams open")

    web = psutil.Process(stack.pid("web"))
    web.cpu_percent()
    await asyncio.sleep(hold)
    describe(stack, f"after {hold:.0f} s at {web.cpu_percent():.0f}% of a core")

    pipeline = redis.Redis.from_url(stack.env["REDIS_URL"]).pipeline(transaction=False)
    for stream in streams:
        entry = {"event": "delta", "attempt": 1, "data": f'{{"text": "{stream.turn}"}}'}
        pipeline.xadd(f"turn:{stream.turn}", entry)
    started = time.monotonic()
    pipeline.execute()
    await asyncio.gather(*(s.reader.readuntil(str(s.turn).encode()) for s in streams))
    describe(stack, f"all got their text in {time.monotonic() - started:.1f} s")
    for stream in streams:
        stream.writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=2000)
    parser.add_argument("--hold", type=float, default=40, help="seconds")
    options = parser.parse_args()
    raise_open_files_limit()
    with temporary_stack(environment_for_tests() | NO_RATE_LIMITS) as stack:
        stack.start(*stack.embedded.services)
        stack.embedded.migrate()
        stack.start("web")
        with Api.for_new_tenant(stack) as api:
            api.agent()
            widget = api.ok("POST", "/widgets", {"agent": "bot", "origins": [ORIGIN]})
        asyncio.run(measure(stack, widget["key"], options.streams, options.hold))


if __name__ == "__main__":
    main()
