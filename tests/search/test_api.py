import pytest

from tests.support.model_server import fail
from tests.support.waiting import wait_until

NOTES = "/visitors/ada/notes"


def recall(api, **params):
    found = api.ok("GET", "/visitors/ada/recall", params=params)
    return [item["key"] for item in found["items"]]


def test_a_note_is_created_replaced_and_deleted(api):
    path = f"{NOTES}/food/drinks/tea"
    fields = {"content": "Likes tea", "importance": "high", "tags": ["diet"], "sticky": True}
    saved = api.ok("PUT", path, fields)
    assert saved.items() >= {"key": "food/drinks/tea", "internal": False, **fields}.items()
    assert api.ok("GET", path) == saved

    replaced = api.ok("PUT", path, {"content": "Likes\u0000 coffee"})
    assert [replaced[name] for name in fields] == ["Likes coffee", "medium", [], False]

    assert [api.delete(path).status_code for _ in range(2)] == [204, 404]
    assert api.get(path).status_code == 404
    assert recall(api, q="coffee") == []


def test_notes_are_listed_in_pages_and_recalled_with_filters(api):
    api.ok("PUT", f"{NOTES}/a", {"content": "green tea", "importance": "low"})
    api.ok("PUT", f"{NOTES}/b", {"content": "tea", "tags": ["diet"], "importance": "high"})
    api.ok("PUT", f"{NOTES}/c", {"content": "tea", "tags": ["home"], "sticky": True})

    assert [note["key"] for note in api.items(NOTES, limit=2)] == ["a", "b", "c"]
    assert [note["key"] for note in api.items(NOTES, tag="home")] == ["c"]
    assert recall(api, q="green tea") == ["a", "b", "c"]
    assert recall(api, q="green tea", limit=1, min_importance="medium") == ["b"]
    assert recall(api, q="green tea", tag=["home", "diet"]) == ["b", "c"]
    assert recall(api, q="green\u0000 tea", sticky=True) == ["c"]
    assert recall(api) == ["b", "c", "a"]


def test_another_tenant_sees_nothing(api, other_api):
    api.ok("PUT", f"{NOTES}/a", {"content": "tea"})

    assert (other_api.items(NOTES), recall(other_api, q="tea")) == ([], [])
    assert other_api.get(f"{NOTES}/a").status_code == 404
    assert other_api.delete(f"{NOTES}/a").status_code == 404
    assert recall(api, q="tea") == ["a"]


@pytest.mark.parametrize(
    ("key", "body", "named"),
    [
        ("a%00b", {"content": "x"}, "key"),
        ("k" * 513, {"content": "x"}, "TURNKEEP_MAX_KEY_CHARS"),
        ("a", {"content": " "}, "content"),
        ("a", {"content": "x" * 8_001}, "TURNKEEP_MAX_NOTE_CHARS"),
        ("a", {"content": "x", "importance": "urgent"}, "importance"),
        ("a", {"content": "x", "tags": ["a\u0000"]}, "tags"),
        ("a", {"content": "x", "stiky": True}, "stiky"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_note_is_refused_with_the_cause(api, key, body, named):
    response = api.put(f"{NOTES}/{key}", json=body)
    assert response.status_code == 422
    assert named in response.json()["detail"]


def test_recall_refuses_an_unknown_agent(api):
    assert api.get("/visitors/ada/recall", params={"q": "x", "agent": "none"}).status_code == 404


def test_workers_keep_the_vectors_current_by_themselves(api, model_server):
    def meaning(text):
        vector = [0.0] * model_server.dimensions
        vector[0 if "dog" in text or "pet" in text else 1 + len(text) % 700] = 1.0
        return vector

    model_server.dimensions, model_server.embed = 1_536, meaning
    api.ok("PUT", f"{NOTES}/before", {"content": "Walks the dog"})
    api.agent(server=model_server, memory={"semantic": {"embeddings": "openai/small"}})
    wait_until(lambda: "before: Walks the dog" in model_server.embedded)
    api.ok("PUT", f"{NOTES}/n1", {"content": "A dog called Rex"})
    api.ok("PUT", f"{NOTES}/n2", {"content": "Green tea"})

    def found_by_meaning():
        return set(recall(api, q="pet", agent="bot", limit=2)) == {"before", "n1"}

    wait_until(found_by_meaning)
    assert recall(api, q="pet") == []

    model_server.dimensions = 768
    assert recall(api, q="tea", agent="bot")[0] == "n2"
    wait_until(found_by_meaning)

    model_server.embed = lambda text: fail(503, "Down")
    assert recall(api, q="tea", agent="bot") == ["n2"]
