from django.db import models

from tenants.base import TenantModel


class DailyUsage(TenantModel):
    """Sum over `shard`: it only spreads concurrent turns over several row locks."""

    day = models.DateField()
    agent = models.CharField(help_text="A name, not a link: usage outlives the agent.")
    shard = models.SmallIntegerField(default=0)
    turns = models.BigIntegerField(default=0)
    failed_turns = models.BigIntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    estimated_tokens = models.BigIntegerField(default=0)

    class Meta:
        verbose_name_plural = "daily usage"
        constraints = [
            models.UniqueConstraint(fields=["tenant", "day", "agent", "shard"], name="usage_row")
        ]

    def __str__(self) -> str:
        return f"{self.agent} on {self.day}"
