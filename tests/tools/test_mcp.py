import json
import socket
import threading

import anyio
import pytest
import uvicorn

from tests.support.model_server import call, fail
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def running_shop():
    """An MCP server from the official SDK, on loopback."""
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    shop = MCPServer("shop", log_level="CRITICAL")
    shop.calls, shop.methods = [], []

    @shop.tool(name="stock.count")
    def count(item: str, context: Context) -> str:
        """Counts an item."""
        headers = dict(context.request_context.request.headers)
        shop.calls.append(headers)
        return f"3 of {item}, for {headers.get('x-key')}"

    @shop.tool()
    def reserve() -> str:
        raise ToolError("Sold out.")

    @shop.tool()
    def catalogue() -> str:
        return "x" * 2_000_000

    @shop.tool()
    async def ponder() -> str:
        await anyio.sleep(60)

    @shop.tool()
    def wipe() -> str:
        shop.calls.append("wipe")
        return "Wiped."

    inner = shop.streamable_http_app()

    async def application(scope, receive, send):
        shop.methods.append(dict(scope.get("headers", ())).get(b"mcp-method"))
        await inner(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        shop.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        config = uvicorn.Config(application, log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        yield shop
        server.should_exit = True
        thread.join()


@pytest.fixture
def shop(running_shop):
    running_shop.calls.clear()
    running_shop.methods.clear()
    return running_shop


def declare(api, model_server, url, *allow, **more):
    api.agent(server=model_server, tools=[{"type": "mcp", "url": url, "allow": allow, **more}])


def test_only_allowed_tools_are_offered_and_run(api, model_server, shop, secret):
    declare(
        api, model_server, shop.url, "stock.count", "reserve", headers={"X-Key": "{{env.TOKEN}}"}
    )
    model_server.script(call("stock_count", item="tea") + call("reserve") + call("wipe"), "Done.")

    api.say("Any tea?", visitor="ada")

    first, second = model_server.requests
    counted, reserved, wiped = second.tool_results
    assert "Counts an item." in first.text
    assert "wipe" not in first.tool_names
    assert counted == "3 of tea, for [secret]"
    assert reserved.startswith("Error: ")
    assert "Sold out." in reserved
    assert "Unknown tool" in wiped
    (headers,) = shop.calls
    assert (headers["x-key"], headers["turnkeep-visitor"]) == (secret, "ada")
    assert headers["idempotency-key"]


def test_a_replay_asks_the_server_nothing(api, stack, model_server, shop):
    declare(api, model_server, shop.url, "stock.count")
    model_server.script(call("stock_count", item="tea"), fail(429, retry_after=3), "Done.")

    turn = api.say("Any tea?")

    assert stack.sql("SELECT attempt FROM workers_turn WHERE id = %s", [turn["id"]]) == [(2,)]
    assert (shop.methods.count(b"tools/list"), shop.methods.count(b"tools/call")) == (1, 1)


def test_a_slow_or_huge_answer_is_an_error_for_the_model(api, model_server, shop):
    declare(api, model_server, shop.url, "ponder", "catalogue", timeout=3)
    model_server.script(call("ponder") + call("catalogue"), "Done.")

    api.say("Think")

    slow, huge = model_server.requests[-1].tool_results
    assert "longer than 3 seconds" in slow
    assert huge.startswith("Error: The MCP server failed")


@pytest.mark.parametrize("answer", [(401, "Who?"), (200, "<html>"), None])
def test_a_broken_server_does_not_fail_the_turn(api, model_server, endpoint, answer):
    endpoint.respond = (lambda request: answer) if answer else endpoint.hang
    declare(api, model_server, endpoint.url, "search", timeout=1)
    model_server.script("Hello.")

    assert api.say("Hi")["reply"] == "Hello."
    assert "search" not in model_server.requests[0].tool_names
    assert '"search":"The MCP server failed' in model_server.requests[0].system


def test_a_server_of_the_older_protocol_works(api, model_server, endpoint):
    results = {
        "initialize": {
            "protocolVersion": "2025-03-26",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "old", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "ping", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "pong"}]},
    }

    def respond(request):
        if request.method != "POST":
            return 405, ""
        if "id" not in request.json:
            return 202, ""
        if request.json["method"] not in results:
            return 400, "No session."
        answer = {"id": request.json["id"], "result": results[request.json["method"]]}
        headers = {"Content-Type": "text/event-stream", "Mcp-Session-Id": "1"}
        return 200, f"data: {json.dumps({'jsonrpc': '2.0', **answer})}\n\n", headers

    endpoint.respond = respond
    declare(api, model_server, endpoint.url, "ping")
    model_server.script(call("ping"), "Done.")
    api.say("Ping")

    assert model_server.requests[-1].tool_results == ["pong"]


@pytest.mark.parametrize("marked", [False, True])
def test_a_widget_turn_meets_the_server_only_if_it_is_marked(
    api, model_server, shop, run_as, marked
):
    declare(api, model_server, shop.url, "reserve", widget=marked)
    model_server.script("Hello.")
    run_as("anonymous", lane="widget")

    assert ("reserve" in model_server.requests[0].tool_names) == bool(shop.methods) == marked
