"""The built-in kinds of memory, each a feature built on the public API."""
