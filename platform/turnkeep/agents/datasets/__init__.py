"""Datasets: questionnaires that a visitor fills in, in conversation, version after version."""
