"""The keyword search: an analyser and BM25, the same in Postgres and in the sandbox."""

from turnkeep.agents.keywords.analyser import analyse
from turnkeep.agents.keywords.bm25 import Match, search_texts
from turnkeep.agents.keywords.notes import MemoryNotes
from turnkeep.agents.keywords.query import has_keywords
from turnkeep.agents.keywords.relevance import RELEVANT

__all__ = ["RELEVANT", "Match", "MemoryNotes", "analyse", "has_keywords", "search_texts"]
