"""What a search looks for."""

import re
from dataclasses import dataclass
from itertools import chain

from turnkeep.agents.keywords.analyser import LOOSE, analyse, fold, terms_of, words
from turnkeep.agents.keywords.stopwords import SMALL_TALK

MAX_TERMS = 256

_SMALL_WORDS = frozenset(fold(word) for word in words(SMALL_TALK))
# Unspaced scripts have no word boundaries, so their small talk is cut out of the text.
_SMALL_PHRASES = re.compile(
    "|".join(sorted((w for w in SMALL_TALK.split() if w >= "\u0e00"), key=len, reverse=True))
)


@dataclass(frozen=True)
class Query:
    terms: tuple[str, ...]
    topics: frozenset[str]
    """The terms that are evidence of relevance: whole words other than small talk."""

    @classmethod
    def parse(cls, text: str) -> "Query":
        terms = list(analyse(text))
        if len(terms) > MAX_TERMS:  # A long paste has its question at one end or the other.
            terms = terms[: MAX_TERMS // 2] + terms[-MAX_TERMS // 2 :]
        meant = (w for w in words(_SMALL_PHRASES.sub(" ", text)) if fold(w) not in _SMALL_WORDS)
        topics = {t for t in chain.from_iterable(map(terms_of, meant)) if not t.startswith(LOOSE)}
        return cls(tuple(terms), frozenset(topics.intersection(terms)))


def has_keywords(text: str) -> bool:
    """False for small talk, to which nothing is relevant."""
    return bool(Query.parse(text).topics)
