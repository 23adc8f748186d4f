"""A job that sorts tickets: a shared counter, an outside effect, and a reply that is JSON."""

import json
import urllib.request

from turnkeep import Agent, State, Turn

QUEUES = ("billing", "bug", "outage", "other")

triage: Agent[State] = Agent(
    "triage",
    instructions=f"Sort the ticket. Answer with one word of these: {', '.join(QUEUES)}.",
    temperature=0,
)


@triage.on_message
def sort_ticket(turn: Turn[State], ticket: str) -> dict[str, object]:
    word = turn.ask(ticket, draft=True).strip(" .\n").lower()
    queue = word if word in QUEUES else "other"
    turn.store.set(f"queues/{queue}/{turn.id}", ticket)
    turn.store.update(f"stats/tickets/{queue}", lambda count: count + 1, default=0)

    pager = turn.env.get("PAGER_URL") if queue == "outage" else None
    if pager:
        # If the worker dies after this, the next attempt does not page anyone again.
        turn.once("page", lambda key: page(pager, ticket, key))
    return {"queue": queue, "paged": bool(pager)}


def page(url: str, ticket: str, idempotency_key: str) -> None:
    headers = {"Content-Type": "application/json", "Idempotency-Key": idempotency_key}
    request = urllib.request.Request(url, json.dumps({"summary": ticket}).encode(), headers)
    urllib.request.urlopen(request, timeout=10).close()
