"""Embeddings from a tenant's OpenAI-compatible provider."""

import math
from collections.abc import Sequence
from functools import lru_cache

from storage.search.scoring import same_model
from turnkeep import providers
from turnkeep.agents.errors import ProviderError, Unavailable
from workers.embedders.base import PROBE, Embedded, Embedder

_SHORTEST_CHARS = 100
_MOST_DIMENSIONS = 16_000


class RemoteEmbedder(Embedder):
    def __init__(self, tenant_id: int, name: str, base_url: str, api_key: str) -> None:
        """`tenant_id` keeps one tenant's failures from resting another's embedder."""
        super().__init__(name)
        self._base_url, self._api_key = base_url, api_key

    def _embed(self, texts: Sequence[str], *, query: bool, timeout: float) -> Embedded:
        try:
            return self._request(texts, timeout)
        except ProviderError:
            if not texts:
                raise
        # If the provider accepts the probe alone, what it refused is among the texts.
        fingerprint = self._request([], timeout).fingerprint
        parts = [self._as_much_as_fits(text, timeout) for text in texts]
        if not all(same_model(part.fingerprint, fingerprint) for part in parts):
            raise Unavailable("The model is being replaced.")
        return Embedded([part.vectors[0] for part in parts], fingerprint)

    def _as_much_as_fits(self, text: str, timeout: float) -> Embedded:
        """One text that is too long, or refused outright, must not hold up those after it."""
        while True:
            try:
                return self._request([text], timeout)
            except ProviderError:
                if len(text) <= _SHORTEST_CHARS:
                    break
                text = text[: len(text) // 2]
        fingerprint = self._request([], timeout).fingerprint
        return Embedded([[0.0] * len(fingerprint)], fingerprint)

    def _request(self, texts: Sequence[str], timeout: float) -> Embedded:
        """The probe goes with every request, so vectors of two models can never be mixed."""
        *vectors, fingerprint = providers.embed(
            base_url=self._base_url,
            api_key=self._api_key,
            model=self.name.partition("/")[2],
            texts=[*texts, PROBE],
            timeout=timeout,
        )
        if len(fingerprint) > _MOST_DIMENSIONS or not any(fingerprint):
            raise Unavailable(f"Its vectors are zero or over {_MOST_DIMENSIONS:,} dimensions.")
        return Embedded([_unit(vector) for vector in vectors], _unit(fingerprint))


def _unit(vector: Sequence[float]) -> list[float]:
    """pgvector refuses numbers that single precision cannot hold."""
    length = math.hypot(*vector) or 1
    return [round(value / length, 9) for value in vector]


remote_embedder = lru_cache(maxsize=1_024)(RemoteEmbedder)
