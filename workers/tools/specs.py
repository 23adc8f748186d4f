from typing import TypeAlias

from turnkeep.agents.values import Json

DeclaredTool: TypeAlias = dict[str, Json]


def check_tools(tools: list[DeclaredTool]) -> list[Json]:
    return tools
