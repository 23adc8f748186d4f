"""Import each model from its own module. Django finds them all through this list."""

from storage.models import datasets, files, knowledge, notes, search, state, store

__all__ = ["datasets", "files", "knowledge", "notes", "search", "state", "store"]
