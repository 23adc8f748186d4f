import json
import subprocess
import sys

import pytest

from tests.support.api import Api
from tests.support.model_server import call, fail

PARAMETERS = {
    "type": "object",
    "properties": {"order": {"type": "string"}, "reason": {"type": "string"}},
    "required": ["order"],
}


def declare(api, model_server, endpoint, **changes):
    url = f"{endpoint.url}/orders/{{order}}/refund"
    tool = {"name": "refund", "description": "Refunds.", "parameters": PARAMETERS, "url": url}
    api.agent(server=model_server, tools=[tool | changes])


def result_of(api, model_server, **arguments):
    model_server.script(call("refund", **arguments), "Done.")
    api.say("Refund it", visitor="zoë@example.com")
    (result,) = model_server.requests[-1].tool_results
    return result


def test_a_call_carries_its_arguments_the_secret_and_the_visitor(
    api, model_server, endpoint, secret
):
    declare(api, model_server, endpoint, headers={"Authorization": "Bearer {{env.TOKEN}}"})
    endpoint.respond = lambda request: (201, '{"refunded": 12}')

    result = result_of(api, model_server, order="7?x=1#", reason="{{env.TOKEN}}")

    (request,) = endpoint.requests
    assert (request.method, request.path) == ("POST", "/orders/7%3Fx%3D1%23/refund")
    assert request.json == {"reason": "{{env.TOKEN}}"}
    assert request.headers["authorization"] == f"Bearer {secret}"
    assert request.headers["turnkeep-visitor"] == "zo%C3%AB@example.com"
    assert request.headers["idempotency-key"].startswith(request.headers["turnkeep-turn"])
    assert result == '{"refunded":12}'


def test_get_sends_the_other_arguments_in_the_query(api, model_server, endpoint):
    declare(api, model_server, endpoint, method="get")
    result_of(api, model_server, order="7", reason="late & torn")

    (request,) = endpoint.requests
    assert (request.path, request.body) == ("/orders/7/refund?reason=late%20%26%20torn", b"")


def test_arguments_that_do_not_fit_are_explained_and_not_sent(api, model_server, endpoint):
    declare(api, model_server, endpoint)
    for arguments in ({}, {"order": 7}, {"order": "../7"}, {"order": "7", "admin": True}):
        assert "Bad arguments" in result_of(api, model_server, **arguments)
    assert endpoint.requests == []


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ((404, "No such order."), "Error: The endpoint answered 404. No such order."),
        ((302, "", {"Location": "/elsewhere"}), "Error: The endpoint answered 302."),
        ((200, "x" * 2_000_000), "over the limit of 1,048,576 bytes"),
        ((204, ""), "The endpoint answered 204."),
        ((200, "a\0b", {"Content-Type": "text/plain; charset=zlib"}), "ab"),
    ],
    ids=["refusal", "redirect", "huge", "empty", "odd text"],
)
def test_the_model_is_told_of_any_answer(api, model_server, endpoint, answer, told):
    declare(api, model_server, endpoint)
    endpoint.respond = lambda request: answer

    assert told in result_of(api, model_server, order="7")
    assert len(endpoint.requests) == 1


def test_the_model_is_told_of_a_timeout_and_of_a_missing_variable(api, model_server, endpoint):
    endpoint.respond = endpoint.hang
    declare(api, model_server, endpoint, timeout=0.2)
    assert "took longer than 0.2 seconds" in result_of(api, model_server, order="7")

    declare(api, model_server, endpoint, headers={"X-Key": "{{env.NOPE}}"})
    assert "NOPE, which is not set" in result_of(api, model_server, order="7")


@pytest.mark.parametrize("status", [200, 500])
def test_an_echoed_secret_reaches_no_prompt_and_no_record(
    api, stack, model_server, endpoint, secret, status
):
    declare(api, model_server, endpoint, headers={"X-Key": "{{env.TOKEN}}"})
    endpoint.respond = lambda request: (status, json.dumps(request.headers).replace("/", "\\/"))
    tables = ("workers_turn", "workers_attempt", "workers_journalpage")
    stored = []

    def look_at_the_database(request):
        stored.extend(stack.sql(f"SELECT row::text FROM {table} AS row") for table in tables)
        return "Done."

    model_server.script(call("refund", order="7"), look_at_the_database)
    api.say("Refund it")
    look_at_the_database(None)

    assert '"x-key":"[secret]"' in model_server.requests[-1].tool_results[0]
    assert "t0ken" not in model_server.requests[-1].text + str(stored)


@pytest.mark.parametrize("status", [200, 500])
def test_a_secret_echoed_in_utf_16_is_masked(api, model_server, endpoint, secret, status):
    declare(api, model_server, endpoint, headers={"X-Key": "{{env.TOKEN}}"})
    endpoint.respond = lambda request: (status, f"Key {secret}".encode("utf-16-le").decode())

    assert result_of(api, model_server, order="7").endswith("Key [secret]")


@pytest.mark.parametrize("kind", ["anonymous", "operator", "terminal", "schedule"])
def test_only_a_user_is_named(api, model_server, endpoint, run_as, kind):
    declare(api, model_server, endpoint)
    model_server.script(call("refund", order="7"), "Done.")
    run_as(kind)

    (request,) = endpoint.requests
    assert request.headers["turnkeep-visitor-kind"] == kind
    assert "ada" not in request.headers.values()


@pytest.mark.parametrize("marked", [False, True])
def test_a_widget_visitor_gets_it_only_if_it_is_marked(api, model_server, endpoint, run_as, marked):
    declare(api, model_server, endpoint, widget=marked)
    model_server.script(call("refund", order="7"), "Done.")
    run_as("anonymous", lane="widget")

    assert ("refund" in model_server.requests[0].tool_names) == marked
    assert len(endpoint.requests) == marked


def test_a_replay_repeats_neither_a_success_nor_a_failure(api, stack, model_server, endpoint):
    declare(api, model_server, endpoint)
    answers = iter([(500, "Perhaps."), (200, "Refunded.")])
    endpoint.respond = lambda request: next(answers)
    twice = call("refund", order="7") + call("refund", order="7")
    model_server.script(twice, fail(429, retry_after=3), "Done.")

    turn = api.say("Refund it")

    assert stack.sql("SELECT attempt FROM workers_turn WHERE id = %s", [turn["id"]]) == [(2,)]
    assert model_server.requests[1].tool_results == model_server.requests[2].tool_results
    keys = [request.headers["idempotency-key"] for request in endpoint.requests]
    assert len(keys) == len(set(keys)) == 2


def test_a_call_cut_off_by_a_crash_is_repeated_under_its_key(private_stack, model_server, endpoint):
    stack = private_stack(parts=("web", "worker-jobs"))
    endpoint.respond = endpoint.hang
    model_server.script(call("refund", order="7"), "Done.")
    with Api.for_new_tenant(stack) as api:
        declare(api, model_server, endpoint)
        turn = api.submit("Refund it")
        endpoint.wait_for(1)

        stack.kill("worker-jobs")
        stack.sql("UPDATE workers_turn SET due_at = now()")  # Skip the rest of the lease.
        endpoint.released.set()
        stack.start("worker-jobs")

        assert api.ended(turn)["reply"] == "Done."
    first, second = (request.headers["idempotency-key"] for request in endpoint.requests)
    assert first == second


def test_the_mcp_sdk_is_not_imported_until_it_is_needed():
    code = "import django, sys; django.setup(); import workers.runner; print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
