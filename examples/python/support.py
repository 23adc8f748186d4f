"""A support desk: typed state, a tool that writes to the store, and middleware."""

from turnkeep import Absent, Agent, Found, Proceed, Reply, State, Step, ToolError, Turn, with_memory


class Desk(State):
    turn_count: int = 0
    refunded_orders: list[str] = []


support = Agent(
    "support",
    instructions="Help customers with their orders. Look an order up before you refund it.",
    state=Desk,
)
support.middleware(with_memory())


@support.on_message
def handle(turn: Turn[Desk], message: str) -> str:
    turn.state.turn_count += 1
    return turn.ask(message)


@support.middleware
def notice(turn: Turn[Desk], step: Step, proceed: Proceed) -> Reply:
    """Staff set `notice` in the store, and every conversation knows from its next turn."""
    match turn.store.get("notice", str):
        case Found(text):
            return proceed(step.with_context(text))
        case Absent():
            return proceed(step)


@support.tool(widget=True)
def look_up_order(turn: Turn[Desk], order: str) -> dict[str, object]:
    """Show one of this customer's orders."""
    if not (turn.visitor and turn.visitor.kind == "user"):
        raise ToolError("The customer must sign in first.")
    # The number comes from the model, so it is checked before it becomes part of a key.
    if order.isalnum() and len(order) <= 32:
        found = turn.store.scope("orders").get(order, dict[str, object])
        if found and found.value.get("customer") == turn.visitor.name:
            return found.value
    raise ToolError(f"This customer has no order {order!r}.")


@support.tool(widget=True)
def file_refund(turn: Turn[Desk], order: str, reason: str) -> str:
    """File a refund request for one of this customer's orders."""
    look_up_order(turn, order)
    if order in turn.state.refunded_orders:
        raise ToolError("A refund has already been filed for this order.")
    turn.state.refunded_orders.append(order)
    turn.store.scope("refunds").set(order, reason)
    turn.store.update("stats/refunds", lambda count: count + 1, default=0)
    return "Filed."
