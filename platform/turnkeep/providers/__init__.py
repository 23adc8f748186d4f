"""One adapter per model API. Each SDK is slow to import, so it loads on first use."""

import re
from collections.abc import Iterable
from functools import lru_cache

from tenants import outbound
from turnkeep.agents.errors import ProviderError
from turnkeep.agents.model import Model
from turnkeep.agents.values import clean_text
from turnkeep.providers.offline import OfflineModel
from turnkeep.providers.remote import RESPONSE, explained

__all__ = ["OfflineModel", "check_connection", "embed", "open_model"]

_CHECK_SECONDS = 15


@lru_cache(maxsize=1024)
def open_model(*, kind: str, base_url: str, api_key: str, model: str) -> Model:
    """A model that threads can share. An empty `base_url` means the vendor's own."""
    base_url, api_key = _checked(kind, base_url, api_key)
    if kind == "anthropic":
        from turnkeep.providers.anthropic import AnthropicModel

        return AnthropicModel(base_url=base_url, api_key=api_key, model=model)
    from turnkeep.providers.openai import OpenAIModel

    return OpenAIModel(base_url=base_url, api_key=api_key, model=model)


def check_connection(*, kind: str, base_url: str, api_key: str) -> list[str]:
    """The names of the provider's models. Fails as a model call would, and spends no tokens."""
    base_url, api_key = _checked(kind, base_url, api_key)
    if kind == "anthropic":
        from turnkeep.providers.anthropic import list_models
    else:
        from turnkeep.providers.openai import list_models

    with outbound.bounded(timeout=_CHECK_SECONDS, max_bytes=RESPONSE.maximum), explained(api_key):
        return sorted(map(clean_text, list_models(base_url=base_url, api_key=api_key)))


def embed(
    *, base_url: str, api_key: str, model: str, texts: Iterable[str], timeout: float
) -> list[list[float]]:
    """A vector for each text, in order, from an OpenAI-compatible endpoint."""
    base_url, api_key = _checked("openai", base_url, api_key)
    from turnkeep.providers import openai

    with outbound.bounded(timeout=timeout, max_bytes=RESPONSE.maximum), explained(api_key):
        return openai.embed(base_url=base_url, api_key=api_key, model=model, texts=list(texts))


def _checked(kind: str, base_url: str, api_key: str) -> tuple[str, str]:
    if kind not in ("openai", "anthropic"):
        raise ProviderError(f"kind: must be openai or anthropic, not {kind!r}.")
    if not re.fullmatch("[ -~]*", api_key := api_key.strip()):
        raise ProviderError("api_key: holds a character that no key has. Paste it again.")
    with explained(api_key):
        return base_url and outbound.check_url(base_url, "base_url"), api_key
