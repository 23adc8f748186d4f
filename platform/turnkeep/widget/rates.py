"""Who may send how much. The key is public, so these and the budgets are the real guard."""

from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from django.conf import settings
from django.http import HttpRequest
from limits import RateLimitItemPerMinute

from tenants.rates import spend
from workers.models.widgets import Widget


def spend_session(widget: Widget, address: str) -> None:
    _spend(settings.WIDGET_ADDRESS_SESSIONS_PER_MINUTE, "new sessions", "address", widget, address)


def spend_message(widget: Widget, visitor_id: int, address: str) -> None:
    """The narrowest first, so that one visitor's refused messages cost the others nothing."""
    _spend(settings.WIDGET_VISITOR_MESSAGES_PER_MINUTE, "messages", "visitor", widget, visitor_id)
    _spend(settings.WIDGET_ADDRESS_MESSAGES_PER_MINUTE, "messages", "address", widget, address)
    in_all = widget.messages_per_minute or settings.WIDGET_MESSAGES_PER_MINUTE
    _spend(in_all, "messages", "widget", widget, "")


def _spend(rate: int, what: str, per: str, widget: Widget, who: object) -> None:
    message = f"Please wait a moment: the limit is {rate:,} {what} a minute per {per}."
    spend(RateLimitItemPerMinute(rate), "widget", widget.pk, what, per, who, message=message)


def address_of(request: HttpRequest) -> str:
    forwarded = request.headers.get("X-Forwarded-For", "")
    return client_address(request.META.get("REMOTE_ADDR", ""), forwarded, settings.TRUSTED_PROXIES)


def client_address(peer: str, forwarded: str, proxies: list[str]) -> str:
    """The nearest hop that is not one of our proxies. Anything beyond it is the client's word."""
    trusted = [ip_network(proxy.strip(), strict=False) for proxy in proxies if proxy.strip()]
    address, hops = _parse(peer), forwarded.split(",")
    while address and hops and any(address in network for network in trusted):
        if not (earlier := _parse(hops.pop())):
            break
        address = earlier
    if isinstance(address, IPv6Address):  # One household holds a whole /64.
        return str(ip_network((int(address), 64), strict=False) if int(address) >> 32 else address)
    return str(address or peer)


def _parse(hop: str) -> IPv4Address | IPv6Address | None:
    hop = hop.strip()
    for text in (hop, hop.rpartition(":")[0].strip("[]")):  # Some proxies add the port.
        with suppress(ValueError):
            address = ip_address(text)
            return getattr(address, "ipv4_mapped", None) or address
    return None
