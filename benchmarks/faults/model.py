"""The model: it books each order in two steps, misbehaves on the way, and logs every request."""

import random
import re
import secrets
import threading
from collections import Counter
from dataclasses import dataclass

from benchmarks.faults.workload import Order
from tests.support.model_server import ModelServer, call, cut, fail, hold, say

MISBEHAVIOUR = {"429": 0.02, "500": 0.02, "cut": 0.02, "silence": 0.01}
SERIAL = re.compile(r"serial-[0-9a-f]{12}")


@dataclass(frozen=True)
class ModelCall:
    order: Order
    step: int
    attempt: int
    api_key: str
    shown: frozenset[Order]
    """Every order named anywhere in the request."""
    answer: str
    """A key of `MISBEHAVIOUR`, `refusal`, or the serial that marks this one reply."""


class Model(ModelServer):
    def __init__(self, seed: int) -> None:
        super().__init__()
        self.log: list[ModelCall] = []
        self.respond = self._respond
        self._seed = seed
        self._asked: Counter[tuple[Order, int]] = Counter()

    def _respond(self, request):
        self.requests.clear()  # `log` keeps what the checker needs, in far less memory.
        order = Order.all_in(request.question)[-1]
        step = 2 if request.tool_results else 1
        self._asked[order, step] += 1
        dice = random.Random(f"{self._seed} {order} {step} {self._asked[order, step]}")
        answer = _choose(dice, doomed=order.is_doomed and step == 2)
        attempt = int(re.findall(r"Asked by attempt (\d+)", request.text)[0])
        shown = frozenset(Order.all_in(request.text))
        self.log.append(ModelCall(order, step, attempt, request.api_key, shown, answer))
        return _script(answer, order, step, pause=dice.uniform(0.02, 0.25))


def _choose(dice: random.Random, *, doomed: bool) -> str:
    usual = "refusal" if doomed else f"serial-{secrets.token_hex(6)}"
    weights = [*MISBEHAVIOUR.values(), 1 - sum(MISBEHAVIOUR.values())]
    return dice.choices([*MISBEHAVIOUR, usual], weights)[0]


def _script(answer: str, order: Order, step: int, *, pause: float):
    match answer:
        case "429":
            return fail(429, "Slow down.", retry_after=1)
        case "500":
            return fail(500)
        case "cut":
            return cut("Half a ")
        case "silence":
            return hold(threading.Event())
        case "refusal":
            return fail(400, "This order is doomed.")
    if step == 2:
        return say(f"Booked {order}, ", f"{answer}.", pause=pause)
    note = call("remember_note", key=str(order), content=f"Placed the order {order}.")
    return say("Booking, ", f"{answer}.", pause=pause) + note + call("book", name=str(order))
