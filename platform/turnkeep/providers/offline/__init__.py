"""A rule-based stand-in for a model. Like a real one, it knows only its step and its tools."""

import re
from collections.abc import Callable

from turnkeep.agents.model import Reply, Step
from turnkeep.providers.offline.datasets import with_name_request
from turnkeep.providers.offline.rules import RULES, explain
from turnkeep.providers.offline.scene import Scene
from turnkeep.providers.transcript import received_calls


class OfflineModel:
    def complete(self, step: Step, on_text: Callable[[str], None], timeout: float) -> Reply:
        scene = Scene(step)
        reply = next(filter(None, (rule(scene) for rule in RULES)), None) or explain(scene)
        reply = with_name_request(scene, reply)
        for word in re.findall(r"\S+\s*|\s+", reply.text):
            on_text(word)
        return Reply(reply.text, tuple(received_calls(reply.tool_calls, step)))
