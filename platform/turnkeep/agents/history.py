"""The part of a conversation that the model is shown."""

from collections.abc import Sequence
from itertools import dropwhile

from turnkeep.agents.config import ConversationMemory
from turnkeep.agents.model import Message


def window(history: Sequence[Message], memory: ConversationMemory) -> tuple[Message, ...]:
    """The last messages, starting with a question: providers refuse a reply to nothing."""
    if not (memory.enabled and memory.window):
        return ()
    return tuple(dropwhile(lambda message: message.role != "user", history[-memory.window :]))
