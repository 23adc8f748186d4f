"""One model call: which model, whether the budget allows it, and what it cost."""

from collections.abc import Callable
from functools import cached_property

from tenants.encryption import decrypt
from tenants.providers import OFFLINE
from turnkeep.agents.errors import Interrupted, ProviderBusy, ProviderError
from turnkeep.agents.model import Model, Reply, Step, Usage
from turnkeep.agents.values import Json
from turnkeep.providers import open_model
from turnkeep.providers.offline import OfflineModel
from workers.leases import Lease
from workers.ledger import Ledger
from workers.metrics import timing_model_call
from workers.persistence import persist
from workers.usage import review_budget


class MustRest(Interrupted):
    """The provider is busy. The turn gives up its slot and comes back."""

    def __init__(self, busy: ProviderBusy) -> None:
        super().__init__(str(busy))
        self.retry_after = busy.retry_after


class Withheld(Interrupted):
    """The tenant is paused or has spent its budget."""


class ModelCaller:
    def __init__(self, lease: Lease, ledger: Ledger, snapshot: dict[str, Json]) -> None:
        self._lease = lease
        self._ledger = ledger
        self._snapshot = snapshot

    def __call__(self, step: Step, on_text: Callable[[str], None]) -> Reply:
        budget = persist(self._lease, review_budget) if self._snapshot["has_budget"] else None
        if budget and budget.obstacle:
            raise Withheld(budget.obstacle)
        written: list[str] = []

        def relay(piece: str) -> None:
            written.append(piece)
            self._lease.check()
            on_text(piece)

        try:
            with timing_model_call(self._lease.claim.lane):
                reply = self._model.complete(step, relay, self._lease.seconds_left)
        except BaseException as error:
            if written:  # A stream that broke off is billed too, and reports no usage.
                self._ledger.owe(Usage.estimate(step, "".join(written)))
                self._ledger.save([])
            if isinstance(error, ProviderBusy):
                raise MustRest(error) from None
            raise
        self._ledger.owe(reply.usage)
        return reply

    @cached_property
    def _model(self) -> Model:
        name, provider = self._snapshot["model"], self._snapshot["provider"]
        if name == OFFLINE:
            return OfflineModel()
        slug, _, model = name.partition("/")
        if provider is None:
            raise ProviderError(f"model: there is no provider named {slug!r}.")
        return open_model(
            kind=provider["kind"],
            base_url=provider["base_url"],
            api_key=decrypt(provider["api_key"]),
            model=model,
        )
