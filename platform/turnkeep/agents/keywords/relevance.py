"""Whether a hit is worth showing to a model that did not ask for it.

BM25 cannot say: its scale moves with the corpus, and is near nothing in a small one.
"""

import math
from collections.abc import Collection, Mapping
from os.path import commonprefix

RELEVANT = 0.5

_ENOUGH_EVIDENCE = 0.38
_RARE_ONE_IN = 20
_LEAST_EVIDENCE = 0.45
_KIN_LETTERS = 5
_KIN_EVIDENCE = 0.7


def on_scale(measure: float, enough: float) -> float:
    """Puts any measure between 0 and 1, so that `enough` becomes `RELEVANT`."""
    return max(measure, 0) / (max(measure, 0) + enough)


def evidence(holders: int, documents: int) -> float:
    """1 for a word that is rare, as all are in a small corpus; less for a common one."""
    rarity = math.log((documents + _RARE_ONE_IN) / max(holders, 1), _RARE_ONE_IN)
    return min(1.0, max(_LEAST_EVIDENCE, rarity))


def relevance(topics: Mapping[str, float], terms: Collection[str]) -> float:
    """How much of what a query is about, given as each topic's evidence, a document holds."""
    by_start: dict[str, list[str]] = {topic[:_KIN_LETTERS]: [] for topic in topics}
    for term in terms:
        if (start := term[:_KIN_LETTERS]) in by_start:
            by_start[start].append(term)
    held = sum(
        weight * max((_likeness(topic, term) for term in by_start[topic[:_KIN_LETTERS]]), default=0)
        for topic, weight in topics.items()
    )
    # One word carries a question, but a long message shares one with anything by chance.
    return on_scale(held / math.sqrt(len(topics) or 1), _ENOUGH_EVIDENCE)


def _likeness(topic: str, term: str) -> float:
    """Words that differ only in their endings are likely one word that no stemmer here knows."""
    if topic == term:
        return 1
    shared = len(commonprefix([topic, term]))  # noqa: RUF071
    kin = topic.isalpha() and shared >= 0.75 * min(len(topic), len(term))
    return _KIN_EVIDENCE if kin else 0
