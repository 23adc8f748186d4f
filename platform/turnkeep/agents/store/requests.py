"""What can be asked of the store, and its answers. Keys in requests start at the root."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Found(Generic[T]):
    value: T


@dataclass(frozen=True)
class Absent:
    key: str

    def __bool__(self) -> Literal[False]:
        return False


@dataclass(frozen=True)
class Child:
    """A leaf holds a value; a branch has entries below it. One name can be both."""

    kind: Literal["leaf", "branch"]
    name: str


@dataclass(frozen=True)
class Get:
    """Answered with `Found` or `Absent`."""

    key: str


@dataclass(frozen=True)
class Set:
    key: str
    value: Any


@dataclass(frozen=True)
class Delete:
    key: str


@dataclass(frozen=True)
class List:
    """Answered with a list of `Child`."""

    prefix: str


Request: TypeAlias = Get | Set | Delete | List
Proceed: TypeAlias = Callable[[Request], Any]
Handler: TypeAlias = Callable[[Request, Proceed], Any]
