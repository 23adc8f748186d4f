"""The reference turn, the same for every contestant."""

VISITORS = 200
HISTORY = 40
INSTRUCTIONS = "You are the support assistant of a bicycle shop. Be brief and friendly."
STICKY = {
    "name": "Their name is Ada.",
    "bicycle": "Rides a steel touring bicycle, size 54.",
    "language": "Prefers plain English without jargon.",
}
REPLY = "Thanks, I have made a note of that. Is there anything else I can help you with today?"
NOTE_KEY = "delivery"


def question(number: int) -> str:
    return f"Please leave parcel {number} with the neighbour if nobody is home on Tuesday."


def note(asked: str) -> str:
    return f"Delivery wish: {asked}"


def history() -> list[tuple[str, str]]:
    pairs = ((("user", question(n)), ("assistant", REPLY)) for n in range(HISTORY // 2))
    return [message for pair in pairs for message in pair]
