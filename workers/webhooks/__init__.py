"""Tells a tenant's back end what happened."""
