"""What a search looks for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from turnkeep.agents.keywords.analyser import LOOSE, analyse, fold, is_unspaced, terms_of, words
from turnkeep.agents.keywords.vocabulary import FUNCTION_WORDS, SMALL_TALK

MAX_TERMS = 256
FUNCTION_WORD_WEIGHT = 0.4


class _WordList:
    def __init__(self, listed: str) -> None:
        self._words = {fold(word) for word in words(listed)}
        # Unspaced scripts have no word boundaries, so their entries are cut out of the text.
        phrases = sorted(filter(is_unspaced, words(listed)), key=len, reverse=True)
        self._phrases = re.compile("|".join(phrases))

    def terms_without(self, text: str) -> set[str]:
        """The terms of what `text` says besides these words."""
        rest = self._phrases.sub(" ", " ".join(words(text))).split()
        return {term for word in rest if fold(word) not in self._words for term in terms_of(word)}


_FUNCTION_WORDS = _WordList(FUNCTION_WORDS)
_EMPTY_WORDS = _WordList(FUNCTION_WORDS + SMALL_TALK)


@dataclass(frozen=True)
class Query:
    terms: Mapping[str, float]
    """With their weights."""
    topics: frozenset[str]
    """The terms that are evidence of relevance: whole words that are about something."""

    @classmethod
    def parse(cls, text: str) -> "Query":
        terms = list(analyse(text))
        if len(terms) > MAX_TERMS:  # A long paste has its question at one end or the other.
            terms = terms[: MAX_TERMS // 2] + terms[-MAX_TERMS // 2 :]
        content, topical = _FUNCTION_WORDS.terms_without(text), _EMPTY_WORDS.terms_without(text)
        return cls(
            {term: 1 if term in content else FUNCTION_WORD_WEIGHT for term in terms},
            frozenset(term for term in terms if term in topical and not term.startswith(LOOSE)),
        )


def has_keywords(text: str) -> bool:
    """False for small talk, to which nothing is relevant."""
    return bool(Query.parse(text).topics)
