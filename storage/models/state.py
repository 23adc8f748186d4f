from django.db import models
from django.db.models.functions import Now

from tenants.base import Link, TenantModel


class VisitorState(TenantModel):
    """The typed state of one agent for one visitor. Fields at their default may be absent."""

    visitor = Link("tenants.Visitor", models.CASCADE, related_name="states", db_index=False)
    agent = Link("workers.Agent", models.CASCADE, related_name="states")
    data = models.JSONField(default=dict)
    updated_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(fields=["visitor", "agent"], name="one_state")]

    def __str__(self) -> str:
        return f"{self.agent} for {self.visitor}"
