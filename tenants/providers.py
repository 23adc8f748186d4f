"""A tenant's accounts with model providers, and the names that point at them."""

from tenants.models import Provider
from tenants.names import check_slug, is_slug
from tenants.outbound import check_url
from turnkeep.agents.errors import InvalidInput, NotFound
from turnkeep.agents.values import check_key

OFFLINE = "offline"


def save_provider(*, slug: str, kind: str, base_url: str, api_key: str) -> Provider:
    base_url, api_key = base_url.strip(), api_key.strip()
    if base_url:
        check_url(base_url, "base_url")
    if not (api_key.isascii() and api_key.isprintable()):
        raise InvalidInput("api_key: has a character that an HTTP header cannot carry.")
    provider, _ = Provider.objects.update_or_create(
        slug=check_slug(slug), defaults={"kind": kind, "base_url": base_url, "api_key": api_key}
    )
    return provider


def get_provider(slug: str) -> Provider:
    if is_slug(slug) and (provider := Provider.objects.filter(slug=slug).first()):
        return provider
    raise NotFound(f"provider: none is named {slug!r}.")


def resolve_model(name: str, field: str = "model") -> tuple[Provider, str]:
    """`PROVIDER/MODEL` as the provider's row and the model's name, which may hold more slashes."""
    slug, _, model = check_key(name, field).partition("/")
    if not (is_slug(slug) and model):
        raise InvalidInput(f"{field}: {name!r} must have the form PROVIDER/MODEL.")
    provider = Provider.objects.filter(slug=slug).first()
    if provider is None:
        raise InvalidInput(f"{field}: there is no provider named {slug!r}. Create it first.")
    return provider, model


def check_model(name: str, field: str = "model") -> str:
    if name != OFFLINE:
        resolve_model(name, field)
    return name
