"""An agent's knowledge sources: adding them, indexing them in the background, retrieving."""

from workers.knowledge.retrieval import search_knowledge, semantic_feature
from workers.knowledge.sources import (
    SourceChanges,
    add_source,
    agent_saved,
    get_source,
    library_copy,
    refresh_source,
    remove_source,
    sources_of,
    sync_sources,
)
from workers.knowledge.spec import SourceSpec

__all__ = [
    "SourceChanges",
    "SourceSpec",
    "add_source",
    "agent_saved",
    "get_source",
    "library_copy",
    "refresh_source",
    "remove_source",
    "search_knowledge",
    "semantic_feature",
    "sources_of",
    "sync_sources",
]
