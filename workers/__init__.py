"""Agents as rows, and the queue and runner that take a turn from submit to commit."""
