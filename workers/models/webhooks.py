from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from tenants.base import Link, TenantModel, new_id
from tenants.encryption import EncryptedTextField


class Event(models.TextChoices):
    TURN_SUCCEEDED = "turn.succeeded"
    TURN_FAILED = "turn.failed"
    DATASET_COMPLETED = "dataset.completed"
    DATASET_EXPIRED = "dataset.expired"
    BUDGET_EXHAUSTED = "budget.exhausted"


class Webhook(TenantModel):
    slug = models.SlugField(max_length=64, db_index=False)
    url = models.CharField("URL", max_length=2000)
    events = ArrayField(models.CharField(choices=Event))
    secret = EncryptedTextField(editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "slug"], name="webhook_slug")]

    def __str__(self) -> str:
        return self.slug


class Delivery(TenantModel):
    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    webhook = Link(Webhook, models.CASCADE, related_name="deliveries")
    visitor = Link("tenants.Visitor", models.CASCADE, null=True, related_name="+")
    event = models.CharField(choices=Event)
    data = models.JSONField()
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return f"{self.event} to {self.webhook}"
