"""`Turnkeep.identify`, `reset` and events, in a real browser."""

from playwright.sync_api import expect

from tests.support.model_server import hold, say
from tests.support.widget import identity_for

STORED = "JSON.stringify([localStorage, sessionStorage])"


def test_a_second_user_in_one_browser_sees_nothing_of_the_first(
    model_server, widget, host_site, panel, new_panel, gate
):
    panel.say("Anonymous")
    assert panel.identify(widget, "u1")
    other = new_panel(beside=panel).visit(host_site.origin).open()
    model_server.script(hold(gate, say("Private", " reply"), after=1))
    panel.send("Private question")
    expect(other.questions).to_have_text(["Anonymous", "Private question"])
    other.input.fill("Private draft")

    assert panel.identify(widget, "u2")
    gate.set()
    panel.say("Hello")

    for tab in (panel, other):
        expect(tab.questions).to_have_text(["Hello"])
        expect(tab.input).to_have_value("")
        assert "Private" not in tab.dialog.text_content() + tab.page.evaluate(STORED)
    panel.identify(widget, "u1")
    expect(panel.replies).to_have_text(["Echo Anonymous", "Private reply"])


def test_reset_signs_out_every_tab(api, widget, host_site, new_panel, widget_visitor):
    widget_visitor(widget, "u1").say("From my phone")
    host_site.embed(api.url, widget, attributes=f'data-identity="{identity_for(widget, "u1")}"')
    panel = new_panel().visit(host_site.origin)
    assert panel.page.evaluate(STORED) == "[{},{}]"
    other = new_panel(beside=panel).visit(host_site.origin).open()
    expect(other.questions).to_have_text(["From my phone"])

    panel.page.evaluate("Turnkeep.reset()")

    expect(other.questions).to_have_count(0)
    other.say("Nobody")
    assert widget_visitor(widget, "u1").history()[::2] == ["From my phone"]


def test_a_tab_that_slept_through_a_sign_out_forgets_its_user(
    widget, host_site, panel, new_panel, widget_visitor
):
    panel.identify(widget, "u1")
    panel.say("Private")
    other = new_panel(beside=panel)
    other.page.add_init_script("delete window.BroadcastChannel")
    other.visit(host_site.origin).page.evaluate("Turnkeep.reset()")
    other.open().say("The next person")

    panel.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    expect(panel.questions).to_have_text(["The next person"])
    assert widget_visitor(widget, "u1").history()[::2] == ["Private"]


def test_events_and_an_expired_identity(widget, panel):
    panel.page.evaluate("""() => {
        window.heard = [];
        for (const name of ["open", "close", "message", "reply", "expired", "identified"])
            Turnkeep.on(name, ({ text }) => heard.push(text ?? name));
        Turnkeep.close();
        Turnkeep.open();
    }""")
    panel.say("Hi")
    expired = identity_for(widget, "u1", seconds=-60)
    assert panel.page.evaluate("jwt => Turnkeep.identify(jwt)", expired) is False
    expect(panel.dialog.get_by_role("alert")).to_contain_text("sign in again")
    assert panel.identify(widget, "u1")
    assert panel.page.evaluate("heard") == [
        "close",
        "open",
        "Hi",
        "Echo Hi",
        "expired",
        "identified",
    ]


def test_a_visitor_erased_meanwhile_starts_afresh(stack, tenant, panel):
    panel.say("Before")
    stack.sql("DELETE FROM tenants_visitor WHERE tenant_id = %s", [tenant.id])
    panel.say("After")
    expect(panel.questions).to_have_text(["After"])


def test_a_deletion_after_the_session_ended_does_not_pass_for_done(api, widget, panel):
    api.ok("PUT", "/visitors/u1/notes/tea", {"content": "Tea"})
    panel.identify(widget, "u1")
    panel.page.reload()  # The session is stored, but the JWT is not.
    panel.open().button("Manage").click()
    expect(panel.dialog).to_contain_text("Tea")
    api.ok("POST", f"/widgets/{widget['id']}/rotate")

    panel.button("Delete: Tea").click()

    expect(panel.dialog.get_by_role("alert")).to_contain_text("sign in again")
    assert api.notes("u1") == {"tea": "Tea"}
