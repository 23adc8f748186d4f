"""The orders that visitors place. An order's name says whose it is and what its turn must do."""

import re
from dataclasses import dataclass

TENANTS = 5
VISITORS_PER_TENANT = 10
NAME = re.compile(r"t(\d)v(\d\d)n(\d{4})")


@dataclass(frozen=True, order=True)
class Order:
    tenant: int
    visitor: int
    number: int
    """Its place among its visitor's orders."""

    @classmethod
    def nth(cls, index: int) -> "Order":
        number, who = divmod(index, TENANTS * VISITORS_PER_TENANT)
        return cls(who % TENANTS, who // TENANTS, number)

    @classmethod
    def all_in(cls, text: str) -> list["Order"]:
        return [cls(*map(int, found)) for found in NAME.findall(text)]

    @classmethod
    def named(cls, name: str) -> "Order":
        return cls.all_in(name)[0]

    def __str__(self) -> str:
        return f"t{self.tenant}v{self.visitor:02}n{self.number:04}"

    @property
    def owner(self) -> tuple[int, int]:
        return self.tenant, self.visitor

    @property
    def is_doomed(self) -> bool:
        """The model refuses its last step, when all its writes are in the buffer."""
        return self._every(17)

    @property
    def has_receipt(self) -> bool:
        return self._every(5)

    @property
    def has_follow_up(self) -> bool:
        return self._every(7)

    @property
    def receipt(self) -> str:
        """Equal for some of a visitor's orders, so that files share their bytes."""
        return f"A receipt of kind {self.number % 2} for visitor {self.owner}."

    def _every(self, period: int) -> bool:
        return (self.tenant * VISITORS_PER_TENANT + self.visitor + self.number) % period == 0
