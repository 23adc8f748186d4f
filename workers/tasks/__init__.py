"""Celery entry points. Every module here is loaded by workers and by beat."""
