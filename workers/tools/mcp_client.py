"""Talks to an MCP server through the outbound client. Importing the SDK is slow, so import late."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, ContentBlock, Tool

from tenants.outbound import async_client
from turnkeep.agents.errors import ToolError
from turnkeep.agents.values import Json, dump_json
from workers.tools.specs import McpServer

T = TypeVar("T")

LISTING_SECONDS = 10
MOST_PAGES = 20

# The SDK logs what servers send, which may quote a visitor or a secret.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


def list_tools(server: McpServer, headers: dict[str, str]) -> list[dict[str, Json]]:
    """The allowed tools that the server has: `name`, `description` and `parameters`."""

    async def work(client: Client) -> list[dict[str, Json]]:
        found: dict[str, Tool] = {}
        cursor = None
        for _ in range(MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            found |= {tool.name: tool for tool in page.tools if tool.name in server.allow}
            if not (cursor := page.next_cursor):
                break
        return [
            {"name": name, "description": tool.description or "", "parameters": tool.input_schema}
            for name, tool in found.items()
        ]

    return _in_session(server.url, headers, min(server.timeout, LISTING_SECONDS), work)


def call_tool(
    server: McpServer, name: str, arguments: dict[str, Json], headers: dict[str, str]
) -> str:
    result = _in_session(
        server.url, headers, server.timeout, lambda client: client.call_tool(name, arguments)
    )
    if result.is_error:
        raise ToolError(_text(result))
    return _text(result)


def _in_session(
    url: str, headers: dict[str, str], seconds: float, work: Callable[[Client], Awaitable[T]]
) -> T:
    """A session of its own each time, so that no two visitors ever share one."""
    results: list[T] = []

    async def session() -> None:
        with anyio.fail_after(seconds):
            async with async_client(headers=headers, timeout=seconds) as http:
                transport = streamable_http_client(url, http_client=http)
                async with Client(transport, validate_tool_results=False) as client:
                    results.append(await work(client))

    try:
        anyio.run(session)
    except Exception as error:
        if not results:  # Otherwise only the goodbye failed.
            raise ToolError(f"The MCP server failed: {_cause(error, seconds)}") from None
    return results[0]


def _cause(error: BaseException, seconds: float) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"it took longer than {seconds:g} seconds."
    return str(error) or type(error).__name__


def _text(result: CallToolResult) -> str:
    if result.content:
        return "\n".join(map(_block_text, result.content))
    return "Done." if result.structured_content is None else dump_json(result.structured_content)


def _block_text(block: ContentBlock) -> str:
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    holder = block.resource if block.type == "resource" else block
    return getattr(holder, "text", f"[{block.type} left out]")
