import pytest

from tests.support.api import Api
from turnkeep.demo_model import allowing_demo_model, demo_endpoint


@pytest.mark.parametrize(
    ("host", "endpoint"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        ("box:9000", "http://box:9000/v1"),
        ("https://box/v1/", "https://box/v1"),
    ],
)
def test_ollamas_host_in_its_usual_spellings(host, endpoint):
    assert demo_endpoint({"TURNKEEP_MODEL": "ollama/m", "OLLAMA_HOST": host}) == endpoint


def test_only_the_named_server_is_added_to_what_is_allowed():
    allowed = {"TURNKEEP_OUTBOUND_ALLOW": "wiki"}

    assert allowing_demo_model(allowed | {"TURNKEEP_MODEL": "openai/m"}) == "wiki"
    assert allowing_demo_model(allowed | {"TURNKEEP_MODEL": "ollama/m"}) == "wiki,127.0.0.1:11434"


def test_the_demo_agent_uses_the_model_that_the_environment_names(private_stack, model_server):
    env = {
        "TURNKEEP_MODEL": "openai/scripted",
        "OPENAI_BASE_URL": model_server.openai_url,
        "OPENAI_API_KEY": "sk-demo",
        "TURNKEEP_OUTBOUND_ALLOW": "",
    }
    stack = private_stack(env=env, parts=("worker-jobs", "web"))
    stack.cli("migrate", "--demo", "demo")
    model_server.script("Hello from the model.")

    with Api(stack.url, stack.home.read("demo")["api_key"]) as api:
        assert api.say("hi", agent="assistant")["reply"] == "Hello from the model."
    assert model_server.requests[0].api_key == "sk-demo"
