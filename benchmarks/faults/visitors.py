"""The callers. Each visitor sends their orders in turn, and repeats one until it is accepted."""

import queue
import threading
import time
from contextlib import suppress

import httpx2

from benchmarks.faults.new_tenants import new_tenants
from benchmarks.faults.workload import TENANTS, VISITORS_PER_TENANT, Order
from tests.support.api import Api


def api_key_of(tenant: int) -> str:
    return f"the-model-key-of-tenant-{tenant}"


class Visitors:
    def __init__(self, stack, model_url: str) -> None:
        self.accepted: dict[Order, str] = {}
        """The id of the turn that the API gave for each order."""
        self.refusals: list[str] = []
        """Answers other than acceptance, 503 or a broken connection."""
        self.released = 0
        keys = new_tenants(stack, TENANTS)
        self._apis = [_open_shop(stack, n, key, model_url) for n, key in enumerate(keys)]
        owners = (Order.nth(index).owner for index in range(TENANTS * VISITORS_PER_TENANT))
        self._lines = {owner: queue.SimpleQueue() for owner in owners}
        self._closed = False
        for line in self._lines.values():
            threading.Thread(target=self._place_orders, args=[line], daemon=True).start()

    def release(self, count: int) -> None:
        for order in map(Order.nth, range(self.released, self.released + count)):
            self._lines[order.owner].put(order)
        self.released += count

    def all_accepted(self) -> bool:
        return len(self.accepted) == self.released

    def close(self) -> None:
        self._closed = True
        for line in self._lines.values():
            line.put(None)

    def _place_orders(self, line) -> None:
        conversation = None
        while order := line.get():
            while not (turn := self._try(order, conversation)):
                if self._closed:
                    return
                time.sleep(0.5)
            self.accepted[order], conversation = turn["id"], turn["conversation"]

    def _try(self, order: Order, conversation: str | None) -> dict | None:
        # Every tenant has visitors of the same names.
        body = {"agent": "clerk", "message": str(order), "visitor": f"v{order.visitor}"}
        with suppress(httpx2.TransportError):
            response = self._apis[order.tenant].post(
                "/turns",
                json=body | {"conversation": conversation},
                headers={"Idempotency-Key": f"v{order.visitor}n{order.number}"},
            )
            if response.is_success:
                return response.json()
            if response.status_code != 503:
                self.refusals.append(f"{order}: {response.status_code} {response.text}")
        return None


def _open_shop(stack, tenant: int, key: str, model_url: str) -> Api:
    api = Api(stack.url, key)
    provider = {"kind": "openai", "base_url": model_url, "api_key": api_key_of(tenant)}
    api.ok("PUT", "/providers/model", provider)
    api.agent("clerk", code="clerk", model="model/scripted")
    api.agent("courier", code="courier")
    return api
