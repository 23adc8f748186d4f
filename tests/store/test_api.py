from urllib.parse import quote

import pytest


def refusal(response, status=422):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()["detail"]


def test_put_get_and_delete(api, other_api):
    for key, value in {"a/b": {"z": [1.5, None], "a": "é"}, "null": None, "50% ?#/é": 0}.items():
        path = f"/store/{quote(key)}"
        assert api.ok("PUT", path, {"value": value}) == {"key": key, "value": value}
        refusal(other_api.get(path), 404)
        other_api.ok("DELETE", path)
        assert api.ok("GET", path) == {"key": key, "value": value}
        api.ok("DELETE", path)
        refusal(api.get(path), 404)


def test_children_are_listed_in_pages(api, other_api):
    for key in ("p/a", "p/a/x", "p/a-b", "p/c/d/e", "q"):
        api.ok("PUT", f"/store/{key}", {"value": 1})
    children = [("leaf", "a"), ("branch", "a"), ("leaf", "a-b"), ("branch", "c")]
    for limit in (1, 3, 4):
        listed = api.items("/store", prefix="p", limit=limit)
        assert [(child["kind"], child["name"]) for child in listed] == children
    assert [child["name"] for child in api.items("/store")] == ["p", "q"]
    assert other_api.items("/store") == []
    assert "cursor" in refusal(api.get("/store?cursor=Ingi"))
    assert "prefix" in refusal(api.get("/store?prefix=p/../q"))


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("a//b", "empty segment"),
        ("a/", "empty segment"),
        ("a/%2E%2E/b", "'..'"),
        ("a%00b", "U+0000"),
        ("a%0Ab", "U+000A"),
        ("k" * 513, "TURNKEEP_MAX_KEY_CHARS"),
    ],
    ids=lambda text: text[:12],
)
def test_bad_keys_are_refused_with_the_cause(api, key, cause):
    for method in ("PUT", "GET", "DELETE"):
        assert cause in refusal(api.request(method, f"/store/{key}", json={"value": 1}))


def test_bad_values_are_refused_with_the_cause(api):
    def put(text):
        return api.put("/store/k", content=text, headers={"Content-Type": "application/json"})

    assert "value" in refusal(put("{}"))
    assert "nan" in refusal(put('{"value": NaN}')).lower()
    assert "TURNKEEP_MAX_NESTING" in refusal(put('{"value": ' + "[" * 65 + "]" * 65 + "}"))
    too_large = put('{"value": "' + "x" * 2**20 + '"}')
    assert too_large.status_code in (413, 422)
    assert "TURNKEEP_MAX_VALUE_BYTES" in too_large.text
    assert api.items("/store") == []
    assert put('{"value": ' + "[" * 64 + "]" * 64 + "}").status_code == 200
    assert put(r'{"value": "a\u0000b\ud800"}').json()["value"] == "ab\ufffd"


def test_conditional_writes(api):
    def put(value, **headers):
        return api.put("/store/k", json={"value": value}, headers=headers)

    refusal(put(0, **{"If-Match": "*"}), 412)
    etag = put(1, **{"If-None-Match": "*"}).headers["ETag"]
    assert api.get("/store/k").headers["ETag"] == etag
    refusal(put(2, **{"If-None-Match": "*"}), 412)
    assert put(3, **{"If-Match": etag}).status_code == 200
    refusal(put(4, **{"If-Match": etag}), 412)
    refusal(api.delete("/store/k", headers={"If-Match": etag}), 412)
    assert api.ok("GET", "/store/k")["value"] == 3
