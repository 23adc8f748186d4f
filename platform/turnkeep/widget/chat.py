"""A visitor's conversation on one widget. Whatever writes assumes that the visitor is locked."""

from urllib.parse import quote
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from tenants.models import Visitor
from tenants.visitors import VisitorName
from turnkeep.agents.errors import Conflict, NotFound, Throttled, Unavailable
from turnkeep.agents.values import clean_text
from turnkeep.widget.rates import spend_message
from workers.control import retry_turn
from workers.models.turns import Conversation, Lane, Stage, Turn
from workers.models.widgets import Widget
from workers.submit import TurnRequest, submit_turn
from workers.usage import review_budget
from workers.widget_labels import LABELS


def own_turns(widget: Widget, visitor: Visitor) -> QuerySet[Turn]:
    turns = Turn.objects.filter(
        visitor=visitor, lane=Lane.WIDGET, conversation__channel=widget.channel
    )
    return turns.defer("options", "pinned_state", "changes")


def get_own_turn(widget: Widget, visitor: Visitor, turn_id: UUID) -> Turn:
    if turn := own_turns(widget, visitor).filter(id=turn_id).first():
        return turn
    raise NotFound(f"turn: none has the id {turn_id}.")


def current_conversation(widget: Widget, visitor: Visitor) -> UUID | None:
    """The one last begun or written in. After a merge those can differ."""
    begun = Conversation.objects.filter(visitor=visitor, agent=widget.agent, channel=widget.channel)
    written = own_turns(widget, visitor).filter(agent=widget.agent)
    latest = [
        *begun.order_by("-created_at").values_list("created_at", "id")[:1],
        *written.order_by("-id").values_list("created_at", "conversation_id")[:1],
    ]
    return max(latest)[1] if latest else None


def begin_conversation(widget: Widget, visitor: Visitor) -> UUID:
    """An empty conversation is as good as a new one, so repeating this adds nothing."""
    current = current_conversation(widget, visitor)
    if current and not Turn.objects.filter(conversation_id=current).exists():
        return current
    return Conversation.objects.create(
        visitor=visitor, agent=widget.agent, channel=widget.channel
    ).id


def send(widget: Widget, visitor: Visitor, *, message: str, key: str | None, address: str) -> UUID:
    """Sending again under the same `key` gives the same turn, even after a merge."""
    suffix = key and f":{quote(key, safe='')}"
    same_key = own_turns(widget, visitor).filter(idempotency_key__endswith=suffix or "")
    if suffix and (earlier := same_key.first()):
        if earlier.message != clean_text(message):
            raise Conflict("Idempotency-Key: this key was already used for a different message.")
        return earlier.id

    _admit(widget, visitor, address)
    request = TurnRequest(
        agent=widget.agent.slug,
        message=message,
        visitor=VisitorName(visitor.name, visitor.kind),
        conversation=current_conversation(widget, visitor),
        lane=Lane.WIDGET,
        channel=widget.channel,
    )
    scoped_key = f"{widget.channel}:{visitor.pk}{suffix}" if suffix else None
    return submit_turn(request, idempotency_key=scoped_key)


def sender_key(turn: Turn) -> str | None:
    """The key that `send` was given, as it would stand in a URL."""
    return turn.idempotency_key and turn.idempotency_key.rpartition(":")[2]


def retry(widget: Widget, visitor: Visitor, turn: Turn, *, address: str) -> None:
    """A turn that is under way again, by a double click or from another tab, is left alone."""
    if turn.stage in (Stage.FAILED, Stage.CANCELLED):
        _admit(widget, visitor, address)
        retry_turn(turn.id)


def _admit(widget: Widget, visitor: Visitor, address: str) -> None:
    spend_message(widget, visitor.pk, address)
    budget, apology = review_budget(), (LABELS | widget.labels)["unavailable"]
    if budget.paused:
        raise Unavailable(apology)
    if budget.spent_until:
        raise Throttled(apology, retry_after=(budget.spent_until - timezone.now()).total_seconds())
