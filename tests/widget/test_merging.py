"""An anonymous visitor identifies."""

from tests.support.model_server import call, hold, say


def remember(model_server, visitor, **notes):
    calls = [call("remember_note", key=key, content=content) for key, content in notes.items()]
    model_server.script(sum(calls[1:], calls[0]), "Noted.")
    return visitor.say("Remember this")


def visitor_ids(stack, tenant):
    return dict(stack.sql("SELECT kind, id FROM tenants_visitor WHERE tenant_id = %s", [tenant.id]))


def test_they_keep_what_they_said(api, model_server, visitor):
    api.ok("PUT", "/visitors/u1/notes/drink", {"content": "Coffee"})
    api.ok("PUT", "/visitors/u1/notes/risk", {"content": "High", "internal": True})
    remember(model_server, visitor, drink="Tea", city="Oslo", risk="None", dog="Rex")
    api.ok("PUT", "/visitors/u1/notes/city", {"content": "Bergen"})
    anonymous_token = {"Authorization": visitor.headers["Authorization"]}

    visitor.start("u1")

    assert visitor.history() == ["Remember this", "Noted."]
    assert sorted(visitor.notes().values()) == ["Bergen", "None", "Rex", "Tea"]
    assert api.notes("u1")["risk"] == "High"
    assert [note["key"] for note in api.ok("GET", "/visitors/u1/recall?q=rex")["items"]] == ["dog"]
    assert visitor.get("/memory", headers=anonymous_token).status_code == 401


def test_the_users_own_state_and_memos_stand(api, stack, tenant, model_server, widget, visitor):
    field = {"type": "string", "default": ""}
    api.agent(server=model_server, memory={"memos": True}, state={"plan": field, "page": field})
    model_server.script(
        call("save_memo", key="a", text="the user's"),
        "Saved.",
        call("save_memo", key="a", text="anonymous") + call("save_memo", key="b", text="moved"),
        "Saved.",
    )
    api.say("Save", visitor="u1")
    visitor.say("Save")
    api.ok("PUT", "/visitors/u1/state/bot", {"plan": "gold"})
    ids = visitor_ids(stack, tenant)
    stack.sql(
        """INSERT INTO storage_visitorstate (tenant_id, visitor_id, agent_id, small)
        SELECT tenant_id, %s, agent_id, '{"plan": "none", "page": "pricing"}'
        FROM storage_visitorstate WHERE visitor_id = %s""",
        [ids["anonymous"], ids["user"]],
    )

    visitor.start("u1")

    assert api.ok("GET", "/visitors/u1/state/bot") == {"plan": "gold", "page": "pricing"}
    memos = stack.sql(
        "SELECT key, value::text FROM storage_entry WHERE tenant_id = %s", [tenant.id]
    )
    prefix = f"_visitors/{ids['user']}/memos"
    assert dict(memos) == {f"{prefix}/a": '"the user\'s"', f"{prefix}/b": '"moved"'}
    assert list(visitor_ids(stack, tenant)) == ["user"]


def test_turns_in_flight_commit_once_in_order_for_the_user(api, model_server, visitor, gate):
    def respond(request):
        if request.question == "One" and len(model_server.requests) == 1:
            return call("remember_note", key="dog", content="Rex")
        return hold(gate, say("Re: ", request.question), after=1)

    model_server.respond = respond
    first, second = visitor.submit("One"), visitor.submit("Two")
    model_server.wait_for_requests(2)

    visitor.start("u1")
    gate.set()

    assert visitor.ended(second)["status"] == "succeeded"
    assert visitor.history() == ["One", "Re: One", "Two", "Re: Two"]
    assert api.notes("u1") == {"dog": "Rex"}
    assert api.ended(first)["attempts"] == 1


def test_two_users_never_merge(api, model_server, widget, widget_visitor):
    browser = widget_visitor(widget, "u1")
    remember(model_server, browser, dog="Rex")
    browser.start("u2")
    assert (browser.history(), browser.notes()) == ([], {})
    assert api.notes("u1") == {"dog": "Rex"}


def test_the_conversation_last_written_in_goes_on(widget, visitor, widget_visitor):
    visitor.say("Begun first")
    widget_visitor(widget, "u1").say("On another device")
    visitor.say("Written last")
    assert visitor.start("u1").history()[::2] == ["Begun first", "Written last"]
