"""Where the two formats, and the servers that imitate them, differ."""

import pytest

from tests.support.model_formats import Anthropic, OpenAI, Rejected
from tests.support.model_server import events, fail
from turnkeep.agents.errors import ProviderBusy, ProviderError
from turnkeep.agents.model import Message, Step, Usage
from turnkeep.providers import embed, open_model

STEP = Step((Message("user", "Hello"),), "Be brief.", ("It is Monday.",), max_tokens=50)


@pytest.fixture
def ask(model_server, request):
    def ask(kind, *answers):
        model_server.script(*answers)
        url = model_server.openai_url
        model = open_model(kind=kind, base_url=url, api_key="", model=request.node.name)
        return model.complete(STEP, lambda text: None, 30)

    return ask


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def part(arguments, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


A, B = '{"n":1}', '{"n":2}'
TWO_CALLS = {
    "interleaved": [
        part("", "f", index=0, id="a"),
        part(B[:3], "f", index=1, id="b"),
        part(A, index=0),
        part(B[3:], index=1),
    ],
    "one index": [part(A, "f", index=0, id="a"), part(B, "f", index=0, id="b")],
    "no index": [part(A[:3], "f", id="a"), part(A[3:]), part(B, "f", id="b")],
    "no index or id": [part(A, "f"), part(B, "f")],
    "repeated name": [part(A[:3], "f", index=0), part(A[3:], "f", index=0), part(B, "f", index=1)],
    "an id per part": [
        part("", "f", index=0, id="a"),
        part(A, index=0, id="x"),
        part(B, "f", index=1),
    ],
    "parsed arguments": [part({"n": 1}, "f", index=0), part({"n": 2}, "f", index=1)],
}


@pytest.mark.parametrize("parts", TWO_CALLS.values(), ids=TWO_CALLS)
def test_ways_to_stream_two_calls(ask, parts):
    reply = ask("openai", events(*parts, chunk("stop"), "[DONE]"))
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("f", A), ("f", B)]


@pytest.mark.parametrize("ending", [chunk("stop"), "[DONE]"])
def test_either_sign_of_the_end_is_enough(ask, ending):
    stream = events(chunk(reasoning_content="Hmm."), {"choices": None}, chunk(content="Hi"), ending)
    assert ask("openai", stream).text == "Hi"


def test_a_refusal_and_content_in_parts_are_text(ask):
    parts = [{"type": "thinking"}, {"type": "text", "text": "Well. "}]
    stream = events(chunk(content=parts), chunk(refusal="No."), "[DONE]")
    assert ask("openai", stream).text == "Well. No."


def test_usage_in_every_chunk_is_a_running_total(ask):
    usages = [{"usage": {"prompt_tokens": 9, "completion_tokens": n}} for n in (1, 2)]
    stream = events(*(chunk(content="x") | usage for usage in usages), "[DONE]")
    assert ask("openai", stream).usage == Usage(9, 2)


@pytest.mark.parametrize(
    ("kind", "event", "error", "reason"),
    [
        ("openai", {"error": {"code": 502, "message": "Upstream"}}, ProviderBusy, "Upstream"),
        ("openai", {"error": {"code": 400, "message": "Too long"}}, ProviderError, "Too long"),
        ("openai", {"error": "Out of memory"}, ProviderBusy, "Out of memory"),
        ("openai", chunk("error"), ProviderBusy, "middle of the reply"),
        ("openai", chunk("length"), ProviderError, "max_tokens"),
        ("openai", '{"choices":[{"del', ProviderBusy, "broken JSON"),
        ("openai", "[1]", ProviderError, "Check kind and base_url"),
        ("anthropic", Anthropic.error(529, "Overloaded"), ProviderBusy, "529: Overloaded"),
        ("anthropic", Anthropic.error(400, "Too long"), ProviderError, "400: Too long"),
    ],
)
def test_failures_inside_a_stream(ask, kind, event, error, reason):
    with pytest.raises(error, match=reason):
        ask(kind, events(event))


@pytest.mark.parametrize(
    ("field", "reason"),
    [
        ("stream_options", "Unknown field: stream_options"),
        ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
    ],
)
def test_a_rejected_field_is_not_sent_again(ask, model_server, field, reason):
    assert ask("openai", fail(400, reason), "One.").text == "One."
    ask("openai", "Two.")
    assert [field in request.body for request in model_server.requests] == [True, False, False]
    body = model_server.requests[-1].body
    assert body.get("max_tokens", body.get("max_completion_tokens")) == 50


def test_anthropic_caches_the_instructions_and_counts_cached_tokens(ask, model_server):
    usage = {"input_tokens": 5, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 100}
    totals = {"input_tokens": None, "output_tokens": 7}
    stream = events(
        {"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": totals},
        {"type": "message_stop"},
    )
    assert ask("anthropic", stream).usage == Usage(125, 7)
    assert model_server.requests[0].body["system"] == [
        {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": "It is Monday."},
    ]


def embed_with(server, texts):
    return embed(base_url=server.openai_url, api_key="", model="e", texts=texts, timeout=30)


def test_embeddings_keep_their_order_across_batches(model_server):
    model_server.embed = lambda text: [len(text), 1]
    assert embed_with(model_server, ["x" * n for n in range(1, 151)]) == [
        [n, 1] for n in range(1, 151)
    ]
    assert embed_with(model_server, []) == []
    assert len(embed_with(model_server, ["", "\x00"])) == 2


@pytest.mark.parametrize(
    ("vector", "error"),
    [
        (lambda text: [1] * len(text), ProviderError),
        (lambda text: [float("nan")], ProviderError),
        (lambda text: None, ProviderError),
        (lambda text: fail(503), ProviderBusy),
    ],
)
def test_unusable_embeddings(model_server, vector, error):
    model_server.embed = vector
    with pytest.raises(error):
        embed_with(model_server, ["a", "bb"])


USER = {"role": "user", "content": "Hi"}
ORPHAN = [{"type": "tool_result", "tool_use_id": "a", "content": "x"}]


@pytest.mark.parametrize(
    ("wire", "messages", "reason"),
    [
        (OpenAI, [USER, {"role": "tool", "content": "x", "tool_call_id": "a"}], "answers no"),
        (OpenAI, [USER, USER], "alternate"),
        (OpenAI, [USER | {"content": ""}], "no content"),
        (Anthropic, [USER | {"content": ORPHAN}], "answers no"),
        (Anthropic, [USER, USER], "alternate"),
        (Anthropic, [USER | {"content": " "}], "non-whitespace"),
    ],
)
def test_the_scripted_server_is_strict(wire, messages, reason):
    body = {"model": "m", "stream": True, "max_tokens": 1, "messages": messages}
    with pytest.raises(Rejected, match=reason):
        wire.read(body, {"anthropic-version": "2023-06-01"})
