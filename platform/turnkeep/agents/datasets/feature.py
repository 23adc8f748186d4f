"""The tool and the middleware of a turn's active datasets, over one buffer."""

from collections.abc import Callable

from turnkeep.agents.datasets.buffer import DatasetBuffer
from turnkeep.agents.datasets.prompts import about_the_user, walk_through
from turnkeep.agents.datasets.tool import dataset_tool
from turnkeep.agents.feature import Feature


def datasets(buffer: DatasetBuffer, *, commit: Callable[[], None]) -> Feature:
    middleware = [about_the_user(buffer)] if buffer.profiles else []
    if buffer.own:
        middleware.append(walk_through(buffer.own))
    return Feature([dataset_tool(buffer)], middleware, changes=buffer.changes, commit=commit)
