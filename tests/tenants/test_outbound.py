"""The outbound client, against loopback servers that these tests start."""

import asyncio
import gzip
import socket
import ssl
import threading
import time
import tracemalloc
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tenants import outbound
from tenants.outbound import BadResponse, Refused, TimedOut, Unreachable, fetch, transport


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        with suppress(OSError):
            self.server.routes.get(self.path, page(b"hello"))(self.wfile)

    do_POST = do_GET


def page(content=b"", status=200, **headers):
    lines = [f"HTTP/1.0 {status} X", f"Content-Length: {len(content)}"]
    lines += (f"{name.replace('_', '-')}: {value}" for name, value in headers.items())
    return lambda out: out.write("\r\n".join([*lines, "", ""]).encode() + content)


def drip(start):
    def write(out):
        out.write(start)
        while True:
            out.write(b"x")
            time.sleep(0.02)

    return write


@pytest.fixture
def serve(monkeypatch):
    servers, allowed = [], []

    def start(routes=None, *, allow=True, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.routes, server.seen = routes or {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        if allow:
            allowed.append(f"127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TURNKEEP_OUTBOUND_ALLOW", ",".join(allowed))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def lookups(monkeypatch):
    """Every name under .test is 127.0.0.1, except `missing.test`. Lists the names asked for."""
    real, asked = socket.getaddrinfo, []

    def getaddrinfo(host, *arguments, **options):
        if not str(host).endswith(".test"):
            return real(host, *arguments, **options)
        asked.append(host)
        if host == "missing.test":
            raise socket.gaierror
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return asked


def get_async(url, **limits):
    async def run():
        async with outbound.async_client(**limits) as client:
            return await client.get(url)

    return asyncio.run(run())


@pytest.fixture(params=["sync", "async"])
def get(request):
    if request.param == "async":
        return get_async
    return lambda url, **limits: fetch("GET", url, **limits)


def test_sends_headers_and_content_and_returns_any_status(serve):
    server = serve({"/": page(b"no", 418)})
    response = fetch("POST", server.url, headers={"X-Visitor": "Zoë"}, content=b"data")
    assert (response.status_code, response.content) == (418, b"no")
    assert server.seen[0].content == b"data"
    assert server.seen[0].headers["X-Visitor"].encode("latin-1").decode() == "Zoë"


def test_a_name_that_resolves_to_a_private_address_is_refused(serve, lookups, get):
    server = serve(allow=False)
    with pytest.raises(Refused, match="TURNKEEP_OUTBOUND_ALLOW"):
        get(f"http://site.test:{server.server_port}")
    assert not server.seen


def test_dials_the_address_it_checked_without_asking_again(serve, lookups, get):
    server = serve()
    assert get(f"http://site.test:{server.server_port}").text == "hello"
    assert lookups == ["site.test"]
    assert server.seen[0].headers["Host"] == f"site.test:{server.server_port}"


def test_a_service_is_refused_under_any_name(serve, lookups, get, monkeypatch):
    server = serve()
    monkeypatch.setenv("TURNKEEP_SERVICE_ADDRESSES", f"localhost:{server.server_port}")
    with pytest.raises(Refused, match="own services"):
        get(f"http://site.test:{server.server_port}")
    assert not server.seen


def test_an_unknown_name(lookups, get):
    with pytest.raises(Unreachable, match=r"missing\.test:80 failed: no address"):
        get("http://missing.test/?token=secret")


def test_a_lookup_that_hangs_runs_out_of_time(monkeypatch, get):
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: released.wait(30) and [])
    with pytest.raises(TimedOut):
        get("http://slow.test", timeout=0.1)
    released.set()


def test_tls_verifies_the_name(serve, lookups, tmp_path, monkeypatch):
    pem = tmp_path / "site.pem"
    pem.write_bytes(self_signed("site.test"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    port = serve(tls=context).server_port
    monkeypatch.setattr(transport, "_ssl_context", lambda: ssl.create_default_context(cafile=pem))
    client = outbound.shared_client.__wrapped__()
    with client, outbound.bounded(timeout=30, max_bytes=100):
        for get in (client.get, get_async):
            assert get(f"https://site.test:{port}").text == "hello"
            with pytest.raises(Unreachable, match="certificate"):
                get(f"https://other.test:{port}")


def self_signed(host):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN={host}")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + secret


def test_redirects_are_followed_only_on_request_and_checked_again(serve):
    hidden = serve(allow=False)
    server = serve({"/": page(status=302, Location=hidden.url)})
    assert fetch("GET", server.url).status_code == 302
    with pytest.raises(Refused, match="TURNKEEP_OUTBOUND_ALLOW"):
        fetch("GET", server.url, follow_redirects=True)
    assert not hidden.seen


def test_credentials_stay_with_their_origin(serve):
    other = serve()
    server = serve(
        {"/": page(status=307, Location="/b"), "/b": page(status=307, Location=other.url)}
    )
    headers = {"Authorization": "Bearer secret", "X-Token": "secret", "Accept": "text/html"}
    response = fetch("POST", server.url, headers=headers, content=b"data", follow_redirects=True)
    assert (response.url, other.seen[0].content) == (other.url, b"data")
    assert str(server.seen[1].headers).count("secret") == 2
    assert "secret" not in str(other.seen[0].headers)
    assert other.seen[0].headers["Accept"] == "text/html"


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("/", "more than 5 times"),
        ("http://site.test:port", "malformed"),
        ("file:///etc/hosts", "must start"),
    ],
)
def test_bad_redirects(serve, location, cause):
    server = serve({"/": page(status=302, Location=location)})
    with pytest.raises(outbound.OutboundError, match=cause):
        fetch("GET", server.url, follow_redirects=True)


def test_proxy_variables_are_ignored(serve, monkeypatch):
    proxy, server = serve(), serve()
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, proxy.url)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    get_async(server.url)
    with outbound.shared_client.__wrapped__() as client, outbound.bounded(timeout=30, max_bytes=9):
        client.get(server.url)
    assert (len(proxy.seen), len(server.seen)) == (0, 2)


def test_no_cookies_are_kept(serve):
    server = serve({"/": page(Set_Cookie="session=one-tenants")})
    fetch("GET", server.url)
    fetch("GET", server.url)
    assert "Cookie" not in server.seen[1].headers


def test_size_is_counted_after_decoding(serve, get):
    server = serve({"/": page(gzip.compress(b"a" * 1000), Content_Encoding="gzip")})
    assert get(server.url, max_bytes=1000).content == b"a" * 1000
    with pytest.raises(BadResponse, match="over the limit of 999 bytes"):
        get(server.url, max_bytes=999)


def test_a_compression_bomb_is_never_unpacked(serve, get):
    bomb = gzip.compress(bytes(10_000_000)) * 100
    server = serve({"/bomb": page(bomb, Content_Encoding="gzip")})
    get(server.url)
    tracemalloc.start()
    with pytest.raises(BadResponse, match="over the limit"):
        get(f"{server.url}/bomb")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 9_000_000


@pytest.mark.parametrize(
    ("encoding", "cause"), [("gzip", "badly compressed"), ("gzip, gzip", "more than once")]
)
def test_bad_compression(serve, get, encoding, cause):
    with pytest.raises(BadResponse, match=cause):
        get(serve({"/": page(b"plain", Content_Encoding=encoding)}).url)


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX-Slow: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_a_slow_drip_runs_out_of_time(serve, get, start):
    with pytest.raises(TimedOut, match=r"longer than 0\.2 seconds"):
        get(serve({"/": drip(start)}).url, timeout=0.2)


def test_a_body_cut_short(serve, get):
    server = serve({"/": lambda out: out.write(b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\nabc")})
    with pytest.raises(Unreachable, match=r"connection to 127\.0\.0\.1"):
        get(server.url)


@pytest.mark.parametrize("value", ["secret\r\nX-Injected: 1", "secret\ud800"])
def test_a_bad_header_is_refused_without_quoting_it(serve, value):
    server = serve()
    with pytest.raises(Refused, match="header") as raised:
        fetch("GET", server.url, headers={"X-Token": value})
    assert "secret" not in str(raised.value)
    assert not server.seen
