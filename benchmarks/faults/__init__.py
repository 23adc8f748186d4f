"""Drives turns through real workers while breaking everything around them, then checks the data."""
