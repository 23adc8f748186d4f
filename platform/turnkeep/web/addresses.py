"""Whom a rate limit counts against."""

from ipaddress import IPv6Address, ip_address, ip_network

from django.http import HttpRequest


def address_of(request: HttpRequest) -> str:
    """The server has already applied `X-Forwarded-For`, if a trusted proxy sent it."""
    return household(request.META.get("REMOTE_ADDR", ""))


def household(client: str) -> str:
    """An IPv6 subscriber holds a whole /64, and could otherwise use a new address each time."""
    try:
        address = ip_address(client)
    except ValueError:
        return client
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or ip_network((int(address), 64), strict=False))
    return client
