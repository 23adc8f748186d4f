"""The OpenAPI document against the running API. `FUZZ_EXAMPLES=100` makes a longer run."""

import os
import re
import zlib
from collections import Counter
from pathlib import Path

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from pydantic import BaseModel
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tenants.scope import tenant_scope
from tests.support.waiting import wait_until
from workers.models.agents import Agent
from workers.models.webhooks import Webhook

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "3"))
SEED = int(os.environ.get("FUZZ_SEED", "1"))
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]


@pytest.fixture(scope="module")
def document():
    from turnkeep.api.root import api

    return api.get_openapi_schema(path_prefix="/api/v1/")


def operations(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def test_every_operation_describes_its_answers(document):
    for method, path, operation in operations(document):
        responses = operation["responses"]
        assert "application/problem+json" in responses[401]["content"]
        assert operation["security"]
        assert operation["tags"]
        undescribed = [status for status in responses if "content" not in responses[status]]
        assert undescribed in ([], [204]), (method, path)


def test_no_two_operations_or_schemas_share_a_name(document):
    def descendants(model):
        return {model}.union(*map(descendants, model.__subclasses__()))

    names = Counter(operation["operationId"] for _, _, operation in operations(document))
    # ninja lets one schema silently replace another of its name.
    schemas = Counter(
        model.__name__
        for model in descendants(BaseModel)
        if model.__name__ in document["components"]["schemas"]
        and model.__module__.startswith(("turnkeep.a", "workers", "storage", "tenants"))
    )
    assert [name for name, count in (names + schemas).items() if count > 1] == []


def test_the_manual_lists_every_route(document):
    manual = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    listed = {
        (method, re.sub(r"\{\w+\}", "{}", path))
        for methods, path in re.findall(r"^\| ([A-Z, ]+) \| `(/[^`]+)` \|", manual, re.MULTILINE)
        for method in methods.split(", ")
    }
    served = {
        (method, re.sub(r"\{\w+\}", "{}", path.removeprefix("/api/v1")))
        for method, path, _ in operations(document)
    }
    assert listed == served


def test_the_docs_page_needs_nothing_but_this_server(api):
    page = api.get("/docs").text
    addresses = re.findall(r'(?:src=|href=|"url": )"([^"]+)"', page)

    assert "/api/v1/openapi.json" in addresses
    assert any(address.endswith(".js") for address in addresses)
    for address in addresses:
        assert re.match(r"/\w", address)
        assert api.get(api.url + address).status_code == 200


def furnish(api, url):
    """One of everything, by the names that requests use for it."""
    api.agent()
    api.ok("PUT", "/providers/bot", {"kind": "openai", "base_url": url, "api_key": "test"})
    api.ok("PUT", "/datasets/bot", {"label": "A", "fields": [{"name": "a", "prompt": "A?"}]})
    api.ok("PUT", "/visitors/ada/notes/bot", {"content": "Likes tea"})
    api.ok("PUT", "/store/bot", {"value": 1})
    api.ok("PUT", "/schedules/bot", {"agent": "bot", "message": "Hi", "cron": "@yearly"})
    api.ok("PUT", "/webhooks/bot", {"url": url, "events": ["turn.succeeded"]})
    turn = api.say("Hello", visitor="ada")
    return {
        "visitors": "ada",
        "turns": turn["id"],
        "conversations": turn["conversation"],
        "deliveries": wait_until(lambda: api.items("/webhooks/bot/deliveries"))[0]["id"],
        "files": api.ok("POST", "/files", files={"file": ("a.txt", b"Tea.")})["id"],
        "knowledge": api.ok("POST", "/agents/bot/knowledge", {"text": "Tea is hot."})["id"],
        "widgets": api.ok("POST", "/widgets", {"agent": "bot", "origins": [url]})["id"],
    }


def stay_on_loopback(value, url):
    """Nothing generated may make the server dial a host or download a model."""
    if isinstance(value, list):
        return [stay_on_loopback(item, url) for item in value]
    if not isinstance(value, dict):
        return value
    pinned = {"url": url, "base_url": url, "embeddings": "none", "rerank": False}
    return {name: pinned.get(name, stay_on_loopback(item, url)) for name, item in value.items()}


def aim(case, existing, url):
    """Most generated names match nothing, so give two requests in three the names that exist."""
    case.body = stay_on_loopback(case.body, url)
    if "/providers/" in case.path and isinstance(case.body, dict):
        case.body["base_url"] = url  # Without one, it would be the vendor's.
    if case.query and "wait" in case.query:
        case.query["wait"] = 0.01
    if zlib.crc32(ascii((case.path_parameters, case.query, case.body)).encode()) % 3 == 0:
        return
    for collection, name in re.findall(r"([\w-]+)/\{(\w+)\}", case.path):
        case.path_parameters[name] = existing.get(collection, "bot")
    if isinstance(case.body, dict) and "agent" in case.body:
        case.body["agent"] = "bot"
    if isinstance(case.body, dict) and case.path.endswith("/completions"):
        case.body["model"] = "bot"


def served_operations(api, root):
    schema = schemathesis.openapi.from_dict(api.ok("GET", f"{api.url}{root}/openapi.json"))
    schema.config.generation.update(with_security_parameters=False)
    schema.validate()
    return [result.ok() for result in schema.get_all_operations()]


@pytest.mark.timeout(240 + 30 * EXAMPLES)
def test_generated_requests_get_no_500_and_only_documented_answers(api, tenant, endpoint):
    everything = [*served_operations(api, "/api/v1"), *served_operations(api, "/v1")]
    existing = furnish(api, endpoint.url)
    findings, statuses = {}, Counter()

    def fuzz(operation, mode):
        @seed(SEED)
        @settings(
            max_examples=EXAMPLES,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode))
        def send(case):
            if isinstance(case.body, bytes):  # It could hold a URL that `aim` cannot see.
                case.body = b"\xff" + case.body
            aim(case, existing, endpoint.url)
            response = case.call(base_url=api.url, headers={"Authorization": f"Bearer {api.key}"})
            statuses[response.status_code] += 1
            try:
                case.validate_response(response, checks=CHECKS)
            except FailureGroup as found:
                causes = "; ".join(f"{f.title}: {f.message[:400]}" for f in found.exceptions)
                sent = ascii((case.path_parameters, case.query, case.body))[:600]
                findings.setdefault((operation.label, response.status_code), f"{causes} {sent}")
                print(operation.label, response.status_code, causes, sent, flush=True)

        send()

    # Reads first and deletions last, from the leaves up, so that each finds something there.
    order = {"get": 0, "post": 1, "put": 2, "delete": 3}
    for operation in sorted(everything, key=lambda o: (order[o.method], -len(o.path))):
        fuzz(operation, GenerationMode.POSITIVE)
        if operation.body or operation.query:
            fuzz(operation, GenerationMode.NEGATIVE)
    with tenant_scope(tenant.id):  # Or their background work would outlive the endpoint.
        Webhook.objects.all().delete()
        Agent.objects.all().delete()

    print(len(everything), "operations;", statuses)
    assert not findings, "\n\n".join(f"{where}: {what}" for where, what in findings.items())
    assert statuses[200] > len(everything) / 2


@pytest.mark.parametrize("field", ["since", "until"])
def test_a_time_with_an_extreme_offset_is_no_500(api, field):
    assert api.items("/turns", **{field: "2691-12-29T02:43:44-17:39"}) == []
    for edge in ("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"):
        assert api.get("/turns", params={field: edge}).status_code in (200, 422)
