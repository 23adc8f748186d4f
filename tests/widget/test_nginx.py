"""Behind an nginx that is given nothing but `proxy_pass`."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.model_server import hold, say
from tests.support.waiting import wait_until
from tests.support.widget import WidgetClient
from turnkeep.embedded.ports import free_port

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
pytestmark = pytest.mark.skipif(not NGINX, reason="Needs nginx")


@contextmanager
def nginx(folder, port, upstream):
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {upstream}; }} }}
        }}""")
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_tokens_arrive_at_once_and_a_dropped_stream_shows_each_once(
    tmp_path, stack, model_server, widget, host_site, new_panel, gate
):
    port, panel = free_port(), new_panel()
    model_server.script(hold(gate, say(*"123456"), after=3))
    with nginx(tmp_path, port, stack.url) as url:
        host_site.embed(url, widget)
        panel.visit(host_site.origin).open().send("Count")
        expect(panel.streaming).to_have_text("123")
        panel.streaming.evaluate("""node => {
            window.shown = [];
            const observer = new MutationObserver(() => shown.push(node.textContent));
            observer.observe(node, { childList: true });
        }""")

    def is_resumption(response):
        return "last-event-id" in response.request.headers

    with nginx(tmp_path, port, stack.url):
        with panel.page.expect_response(is_resumption):
            pass
        gate.set()
        expect(panel.replies).to_have_text(["123456"])
    shown = panel.page.evaluate("shown")
    assert "123456" in shown
    assert all("123456".startswith(text) for text in shown)


def test_heartbeats_pass_while_the_model_is_silent(tmp_path, stack, model_server, widget, gate):
    model_server.script(hold(gate))
    with nginx(tmp_path, free_port(), stack.url) as url, WidgetClient(url, widget) as visitor:
        turn = visitor.start().submit("Think")
        with visitor.stream("GET", f"/turns/{turn['id']}/events") as response:
            lines = response.iter_lines()
            assert ": heartbeat" in lines
            gate.set()
            assert "event: done" in lines
