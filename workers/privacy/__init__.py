"""Exporting and erasing what is held about visitors. Call these outside any scope."""

from workers.privacy.erasing import erase_conversations, erase_visitor
from workers.privacy.export import export_visitor
from workers.privacy.tenant_deletion import delete_tenant

__all__ = ["delete_tenant", "erase_conversations", "erase_visitor", "export_visitor"]
