"""A visitor's dataset answers through a merge and an erasure."""

import pytest

from tests.support.model_server import call

FIELDS = [{"name": name, "prompt": f"Which {name}?"} for name in ("size", "colour", "cloth")]


@pytest.fixture
def answer(api, model_server, widget):
    api.ok("PUT", "/datasets/fit", {"label": "Fit", "fields": FIELDS})
    api.agent(server=model_server, dataset="fit")

    def answer(visitor, **values):
        calls = [call("dataset_info", action="answer", field=f, value=v) for f, v in values.items()]
        model_server.script(sum(calls[1:], calls[0]), "Thanks.")
        visitor.say("Here you are")

    return answer


def held(visitor):
    return {item["field"]: item["value"] for item in visitor.ok("GET", "/memory")["answers"]}


def test_an_anonymous_visitors_answers_count_as_the_newer(widget, visitor, widget_visitor, answer):
    answer(visitor, size="Large")
    answer(widget_visitor(widget, "u1"), size="Small", colour="Green")
    assert held(visitor.start("u1")) == {"size": "Large", "colour": "Green"}


def test_deleting_everything_reaches_webhook_deliveries(
    api, stack, tenant, endpoint, widget, visitor, widget_visitor, answer
):
    def delivered():
        rows = stack.sql(
            "SELECT data::text FROM workers_delivery WHERE tenant_id = %s", [tenant.id]
        )
        return str(rows)

    events = ["dataset.completed", "turn.succeeded"]
    api.ok("PUT", "/webhooks/hook", {"url": endpoint.url, "events": events})
    answer(visitor, size="Large", colour="Green", cloth="Tweed")
    answer(widget_visitor(widget, "u2"), size="Small", colour="Mauve", cloth="Linen")
    endpoint.wait_for(4)
    assert "Tweed" in delivered()

    visitor.start("u1").ok("DELETE", "/memory")

    assert held(visitor) == {}
    assert "Tweed" not in delivered()
    assert "Linen" in delivered()
