"""What a search may use besides keywords. Storage declares it; the workers supply it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from storage.search.postings import Owner

Embedding: TypeAlias = Sequence[float]


@dataclass(frozen=True)
class Meaning:
    """A query as one embedder sees it."""

    embedder: str
    vector: Embedding
    fingerprint: Embedding
    unrelated: float
    """The similarity that this model gives to texts that have nothing in common."""


class Scoring(Protocol):
    @property
    def reranks(self) -> int:
        """How many of the best hits `rerank` wants."""
        ...

    def meaning(self, query: str) -> Meaning | None:
        """None without an embedder, or while it is down."""
        ...

    def rerank(self, query: str, texts: Sequence[str]) -> list[float] | None:
        """How well each text answers the query, on any scale. None while that cannot be told."""
        ...

    def catch_up(self, owner: Owner) -> None:
        """Called in a scope when this corpus has documents without current vectors."""
        ...


def similarity(one: Embedding, other: Embedding) -> float:
    product = sum(a * b for a, b in zip(one, other, strict=True))
    return float(product / (math.hypot(*one) * math.hypot(*other) or 1))


def same_model(fingerprint: Embedding, other: Embedding) -> bool:
    return len(fingerprint) == len(other) and similarity(fingerprint, other) > 0.97
