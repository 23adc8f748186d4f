"""BM25 over packed postings, wherever they are kept."""

import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from turnkeep.agents.keywords.analyser import analyse
from turnkeep.agents.keywords.query import Query

K1 = 0.9
B = 0.4
SCAN_BUDGET = 10_000
"""Postings read in full for one search. Commoner terms only add to what rarer ones found."""
RESCORED = 300

RELEVANT = 0.5
"""The relevance from which a hit is worth showing to a model that did not ask for it."""
_ENOUGH_EVIDENCE = 0.3
_RARE_ONE_IN = 20
_LEAST_EVIDENCE = 0.45

Postings: TypeAlias = Mapping[str, Sequence[int]]
"""For each term, in ascending order, one 64-bit number per document that holds it: 32 bits of
position, 16 of the document's length, 8 of the term's count and 8 of boost in hundredths."""


class Terms(NamedTuple):
    """A document as the index sees it."""

    counts: Counter[str]
    boost: float = 1.0


class Match(NamedTuple):
    position: int
    score: float
    relevance: float


def invert(documents: Iterable[Terms], first_position: int = 0) -> dict[str, list[int]]:
    postings: defaultdict[str, list[int]] = defaultdict(list)
    for position, (counts, boost) in enumerate(documents, first_position):
        shared = position << 32 | min(counts.total(), 0xFFFF) << 16 | round(boost * 100)
        for term, count in counts.items():
            postings[term].append(shared | (count if count < 0xFF else 0xFF) << 8)
    return postings


class _Weights(dict[int, float]):
    """The part of BM25 that depends on the document, by the low half of a posting."""

    def __init__(self, average_length: float) -> None:
        self.average_length = average_length

    def __missing__(self, packed: int) -> float:
        length, count, boost = packed >> 16, packed >> 8 & 0xFF, (packed & 0xFF) / 100
        damping = K1 * (1 - B + B * length / self.average_length)
        self[packed] = weight = boost * count * (K1 + 1) / (count + damping)
        return weight


@dataclass(frozen=True)
class Ranking:
    """One query against one corpus of `documents` documents with `length` terms in all."""

    query: Query
    postings: Postings
    documents: int
    length: int

    def best(self, count: int) -> dict[int, float]:
        """Scores by position, best first, in a time that common terms cannot stretch."""
        scores: defaultdict[int, float] = defaultdict(float)
        weights, budget, common = self._weights(), SCAN_BUDGET, []
        for term in self._rarest_first():
            postings = self.postings[term]
            if scores and len(postings) > budget:
                common.append(term)
                continue
            budget -= len(postings)
            self._add(scores, term, postings, weights)
        if common:
            scores = defaultdict(float, _highest(scores, max(count, RESCORED)))
            self._look_up(scores, common, weights)
        return _highest(scores, count)

    def scores_of(self, positions: Iterable[int]) -> dict[int, float]:
        scores = defaultdict(float, dict.fromkeys(positions, 0.0))
        self._look_up(scores, self._rarest_first(), self._weights())
        return scores

    def everything(self) -> dict[int, float]:
        """Like `best`, for every document that holds any of the terms."""
        scores: defaultdict[int, float] = defaultdict(float)
        weights = self._weights()
        for term in self._rarest_first():
            self._add(scores, term, self.postings[term], weights)
        return _highest(scores, len(scores))

    def relevance(self, position: int) -> float:
        """From 0 to 1: how much of what the query is about the document holds.

        BM25 cannot say this: its scale moves with the corpus, and is near nothing in a small one.
        """
        held = (self.postings.get(term, ()) for term in sorted(self.query.topics))
        evidence = sum(self._evidence(len(found)) for found in held if _find(found, position))
        return relevance_of(evidence / math.sqrt(len(self.query.topics) or 1), _ENOUGH_EVIDENCE)

    def _evidence(self, holders: int) -> float:
        """1 for a word that is rare, as all are in a small corpus; less for a common one."""
        rarity = math.log((self.documents + _RARE_ONE_IN) / holders, _RARE_ONE_IN)
        return min(1.0, max(_LEAST_EVIDENCE, rarity))

    def _weights(self) -> _Weights:
        return _Weights(max(self.length, 1) / max(self.documents, 1))

    def _rarest_first(self) -> list[str]:
        held = (term for term in self.query.terms if self.postings.get(term))
        return sorted(held, key=lambda term: len(self.postings[term]))

    def _look_up(
        self, scores: defaultdict[int, float], terms: Iterable[str], weights: _Weights
    ) -> None:
        """Add these terms to the documents that have a score already."""
        for term in terms:
            found = [_find(self.postings[term], position) for position in scores]
            self._add(scores, term, filter(None, found), weights)

    def _add(
        self, scores: defaultdict[int, float], term: str, postings: Iterable[int], weights: _Weights
    ) -> None:
        holders = len(self.postings[term])
        rarity = math.log(1 + (max(self.documents - holders, 0) + 0.5) / (holders + 0.5))
        rarity *= self.query.terms[term]
        for posting in postings:
            scores[posting >> 32] += rarity * weights[posting & 0xFFFFFFFF]


def relevance_of(measure: float, enough: float) -> float:
    """Puts any measure on the scale of relevance, on which `enough` becomes `RELEVANT`."""
    return max(measure, 0) / (max(measure, 0) + enough)


def search_terms(query: str, documents: Sequence[Terms]) -> list[Match]:
    """Every match among documents held in memory, best first."""
    length = sum(document.counts.total() for document in documents)
    ranking = Ranking(Query.parse(query), invert(documents), len(documents), length)
    scores = ranking.everything()
    return [Match(position, scores[position], ranking.relevance(position)) for position in scores]


def search_texts(query: str, texts: Iterable[str]) -> list[Match]:
    return search_terms(query, [Terms(analyse(text)) for text in texts])


def _find(postings: Sequence[int], position: int) -> int | None:
    index = bisect_left(postings, position << 32)
    return postings[index] if index < len(postings) and postings[index] >> 32 == position else None


def _highest(scores: Mapping[int, float], count: int) -> dict[int, float]:
    """Among equals, the latest comes first."""
    ranked = heapq.nlargest(count, zip(scores.values(), scores, strict=True))
    return {position: score for score, position in ranked}
