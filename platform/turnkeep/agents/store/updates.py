"""`update`: a Get and a Set to handlers, and to the commit a function to run again."""

from collections.abc import Callable
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

from turnkeep.agents.store.encoding import encode
from turnkeep.agents.store.requests import Found, Get, Request, Set
from turnkeep.agents.store.routing import Router


def update(router: Router, key: str, function: Callable[[Any], Any], default: object) -> Any:
    buffer, again, fallback = router.buffer, _bound_now(function), encode(default)
    read: dict[str, str | None] = {}

    def note_reads(request: Request) -> Any:
        if isinstance(request, Get):
            read[request.key] = buffer.get(request.key)
        return router.answer(request)

    answer = router.send(Get(key), note_reads)
    before = encode(answer.value) if isinstance(answer, Found) else None
    after = router.apply(function, before or fallback)

    def write(request: Request) -> Any:
        # If a handler supplied the old value or changed the new one, the function alone no
        # longer says how to get from one to the other, and the write is a plain one.
        if (
            isinstance(request, Set)
            and request.key in read
            and read[request.key] == before == buffer.get(request.key)
            and encode(request.value) == after
        ):
            return buffer.update(
                request.key, after, lambda now: router.apply(again, now or fallback)
            )
        return router.answer(request)

    router.send(Set(key, buffer.decode(after)), write)
    return buffer.decode(after)


def _bound_now(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A copy whose enclosing variables keep their present values.

    By the commit, every `lambda total: total + price` made in a loop would see the last price.
    """
    if not isinstance(function, FunctionType) or not function.__closure__:
        return function
    cells = tuple(map(_copy_cell, function.__closure__))
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _copy_cell(cell: CellType) -> CellType:
    with suppress(ValueError):  # Not assigned yet.
        return CellType(cell.cell_contents)
    return cell
