"""Origins, addresses, colours and Markdown, as pure functions."""

import pytest
from lxml import html

from turnkeep.agents.errors import InvalidInput
from turnkeep.widget.markdown import to_html
from turnkeep.widget.pages import ink_on
from turnkeep.widget.rates import client_address
from workers.widgets import clean_color, clean_origins


@pytest.mark.parametrize(
    ("pasted", "origin"),
    [
        (" HTTPS://Shop.Example/pricing?a=1#top ", "https://shop.example"),
        ("https://shop.example:443/", "https://shop.example"),
        ("http://user:pass@localhost:3000/", "http://localhost:3000"),
        ("https://straße.example", "https://xn--strae-oqa.example"),
        ("http://[0:0::1]:8080/x", "http://[::1]:8080"),
    ],
)
def test_a_pasted_address_is_cut_to_its_origin(pasted, origin):
    assert clean_origins([pasted, origin]) == [origin]


@pytest.mark.parametrize(
    "address",
    [
        "",
        "*",
        "null",
        "shop.example",
        "https://*.a.example",
        "http://a:x",
        "http://a\0",
        "file:///a",
    ],
)
def test_what_is_no_origin_is_refused(address):
    with pytest.raises(InvalidInput, match=r"origins\.0"):
        clean_origins([address])


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        ("203.0.113.9", "198.51.100.1", "203.0.113.9"),
        ("10.0.0.1", "", "10.0.0.1"),
        ("10.0.0.1", "192.0.2.66, 198.51.100.1", "198.51.100.1"),
        ("10.0.0.1", "198.51.100.1:5000, 10.0.0.2", "198.51.100.1"),
        ("::ffff:10.0.0.1", "[2001:db8::7]:443", "2001:db8::/64"),
        ("10.0.0.1", "198.51.100.1, unknown", "10.0.0.1"),
    ],
)
def test_only_our_own_proxies_are_believed(peer, forwarded, client):
    assert client_address(peer, forwarded, ["10.0.0.0/8"]) == client


def test_colours_are_normalised_and_get_readable_text():
    assert clean_color("FC0") == "#ffcc00"
    assert (ink_on("#ffcc00"), ink_on("#2456d6")) == ("#000", "#fff")
    with pytest.raises(InvalidInput, match="color"):
        clean_color("red; background: url(x)")


@pytest.mark.parametrize(
    "markdown",
    [
        "<img src=x onerror=alert(1)>",
        "<script>alert(1)</script>",
        "![<b>alt</b>](https://elsewhere.example/?secret)",
        "![x](data:image/png;base64,AAAA)",
        "[x](javascript:alert(1))",
        "|a|\n|-:|\n|b|",
    ],
)
def test_markdown_can_neither_run_nor_load_anything(markdown):
    for element in html.fragment_fromstring(to_html(markdown), create_parent="p").iter():
        assert element.tag in {"p", "table", "thead", "tbody", "tr", "th", "td"}
        assert set(element.attrib) <= {"dir", "tabindex"}
