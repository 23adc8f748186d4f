"""Writes the audit log, in the transaction of the change that it records."""

from django.db.models import Model

from tenants.base import TenantModel
from tenants.models import Tenant, Visitor
from turnkeep.console.access import Access
from turnkeep.console.models import AuditEntry, InstallationEntry


def record(
    access: Access,
    action: str,
    subject: Model,
    *,
    detail: str = "",
    label: str | None = None,
    visitor_id: int | None = None,
) -> None:
    """An entry about a visitor, or about something of theirs, is erased with them."""
    visitor_id = (
        subject.pk if isinstance(subject, Visitor) else getattr(subject, "visitor_id", visitor_id)
    )
    fields = _fields(access, action, subject, detail, label)
    if isinstance(subject, Tenant):
        AuditEntry.objects.create(tenant_id=subject.pk, **fields)
    elif isinstance(subject, TenantModel):
        AuditEntry.objects.create(tenant_id=subject.tenant_id, visitor_id=visitor_id, **fields)
    else:
        InstallationEntry.objects.create(**fields)


def record_erasure(access: Access, visitor_id: int) -> None:
    """Outlives the visitor, so it holds only their internal number."""
    AuditEntry.objects.create(**_fields(access, "erased", Visitor(pk=visitor_id), "", None))


def record_for_installation(access: Access, action: str, tenant: Tenant) -> None:
    InstallationEntry.objects.create(**_fields(access, action, tenant, "", None))


def _fields(
    access: Access, action: str, subject: Model, detail: str, label: str | None
) -> dict[str, str]:
    return {
        "actor": access.user.get_username(),
        "action": action,
        "kind": subject._meta.label_lower,
        "object_id": str(subject.pk or ""),
        "label": getattr(subject, "slug", "") if label is None else label,
        "detail": detail,
    }
