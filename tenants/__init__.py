"""Tenants, their keys and visitors, and the means of keeping them apart."""
