"""Ready-made handlers for `store.intercept`."""

from collections.abc import MutableMapping
from dataclasses import replace
from typing import Any

from turnkeep.agents.store.keys import check_path, children_of, join
from turnkeep.agents.store.requests import (
    Absent,
    Delete,
    Found,
    Get,
    Handler,
    List,
    Proceed,
    Request,
    Set,
)


def stub(entries: MutableMapping[str, Any] | None = None) -> Handler:
    """Answers every request from `entries`, whose keys start at the root, and writes there too."""
    held = {} if entries is None else entries

    def answer(request: Request, proceed: Proceed) -> Any:
        match request:
            case Get(key):
                return Found(held[key]) if key in held else Absent(key)
            case Set(key, value):
                held[key] = value
            case Delete(key):
                held.pop(key, None)
            case List(prefix):
                return children_of(prefix, held)
        return None

    return answer


def redirect(scratch: str) -> Handler:
    """Moves every request under `scratch`, so that `a/b` becomes `scratch/a/b`."""
    check_path(scratch, "scratch")

    def move(request: Request, proceed: Proceed) -> Any:
        if isinstance(request, List):
            return proceed(List(join(scratch, request.prefix)))
        return proceed(replace(request, key=join(scratch, request.key)))

    return move
