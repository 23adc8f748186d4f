"""Which memory features an agent's settings switch on, for a turn that has a visitor."""

from collections.abc import Sequence

from turnkeep.agents.config import Memory
from turnkeep.agents.feature import Feature
from turnkeep.agents.memory.facts import facts
from turnkeep.agents.memory.memos import memos
from turnkeep.agents.memory.notes import notes
from turnkeep.agents.notes import Note

_MEMOS = memos()


def visitor_memory(
    memory: Memory, *, sticky: Sequence[Note], leading: Sequence[Note]
) -> list[Feature]:
    features = [notes(sticky)] if memory.notes else []
    if memory.facts:
        features.append(facts(leading))
    if memory.memos:
        features.append(_MEMOS)
    return features
