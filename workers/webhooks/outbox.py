"""Events are written in the transaction of their cause, and sent later."""

from turnkeep.agents.values import Json
from workers.models.webhooks import Delivery, Event, Webhook


def announce(event: Event, data: dict[str, Json], *, visitor_id: int | None = None) -> None:
    """`visitor_id` names whose text the data holds, so that it is erased with them."""
    Delivery.objects.bulk_create(
        Delivery(webhook=webhook, event=event, data=data, visitor_id=visitor_id)
        for webhook in Webhook.objects.filter(events__contains=[event]).only("id")
    )
