from contextlib import ExitStack

import httpx2
from django.conf import settings

from tests.console.world import Operator
from tests.support.model_server import hold, say

STREAMS = 50


def test_the_console_answers_during_fifty_slow_streams(stack, api, model_server, gate):
    assert settings.DATABASES["default"]["OPTIONS"]["pool"]["max_size"] == 10
    api.agent(server=model_server)
    model_server.respond = lambda request: hold(gate, say("One, ", "two."), after=1)
    asked = [{"agent": "bot", "message": "Count.", "visitor": f"v{n}"} for n in range(STREAMS)]
    turns = api.ok("POST", "/turns/batch", {"turns": asked})["items"]
    login = {name: cookie.value for name, cookie in Operator.superuser().cookies.items()}

    with ExitStack() as exits:
        streams = [
            exits.enter_context(api.stream("GET", f"/turns/{turn['id']}/events")).iter_lines()
            for turn in turns
        ]
        assert all("event: delta" in lines for lines in streams)

        with httpx2.Client(cookies=login, timeout=60, trust_env=False) as console:
            page = console.get(f"{stack.url}/admin/", follow_redirects=True)
        assert (page.status_code, "login" in page.url.path) == (200, False)

        gate.set()
        assert all("event: done" in lines for lines in streams)


def test_heartbeats_go_on_while_the_model_is_silent(api, model_server, gate):
    api.agent(server=model_server)
    model_server.script(hold(gate, say("One, ", "two."), after=1))
    turn = api.submit("Count.")

    with api.stream("GET", f"/turns/{turn['id']}/events") as response:
        lines = response.iter_lines()
        assert "event: delta" in lines
        assert ": heartbeat" in lines
        assert ": heartbeat" in lines
        gate.set()
        assert 'data: {"text": "two."}' in lines
        assert "event: done" in lines
