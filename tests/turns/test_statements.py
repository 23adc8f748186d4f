"""Speed is measured in benchmarks. What it rests on, the number of statements, is pinned here."""

from contextlib import contextmanager

import pytest
from django.db import connection

from tenants.providers import save_provider
from tenants.scope import tenant_scope
from tenants.visitors import VisitorName
from tests.support.model_server import call
from workers.agents import AgentSpec, save_agent
from workers.claims import claim_turn
from workers.leases import Lease
from workers.models.turns import Turn
from workers.runner import run_turn
from workers.submit import TurnRequest, submit_turn


@contextmanager
def counting(counts, name):
    def count(execute, *arguments):
        counts[name] = counts.get(name, 0) + 1
        return execute(*arguments)

    with connection.execute_wrapper(count):
        yield


@pytest.mark.parametrize(("semantic", "running"), [(False, 10), (True, 13)])
def test_statements_per_reference_turn(tenant, model_server, lane, semantic, running):
    with tenant_scope(tenant.id):
        save_provider(slug="p", kind="openai", base_url=model_server.openai_url, api_key="k")
        memory = {"semantic": {"enabled": semantic}}
        save_agent("bot", AgentSpec(code="asking-counter", model="p/scripted", memory=memory))
    conversation = None

    for number in range(3):
        model_server.script(call("remember_note", key="k", content=f"parcel {number}"), "Noted.")
        fields = {"visitor": VisitorName("ada"), "conversation": conversation, "lane": lane}
        counts = {}
        with counting(counts, "submit"), tenant_scope(tenant.id):
            submit_turn(TurnRequest(agent="bot", message="Where is my parcel?", **fields))
        with counting(counts, "claim"):
            claim = claim_turn(lane)
        with counting(counts, "run"):
            run_turn(Lease(claim))
        conversation = claim.conversation_id

    assert counts == {"submit": 3, "claim": 1, "run": running}
    with tenant_scope(tenant.id):
        assert Turn.objects.filter(stage="succeeded").count() == 3
