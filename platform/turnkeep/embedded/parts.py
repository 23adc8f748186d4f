"""The application's own processes. Each is a `turnkeep` command, as it is in production."""

from collections.abc import Mapping

from turnkeep.embedded.supervisor import Program, python_module

LANES = ("widget", "jobs", "upkeep")
PARTS = ("web", *(f"worker-{lane}" for lane in LANES), "beat")


def turnkeep_program(
    name: str, *arguments: str, environment: Mapping[str, str] | None, stop_seconds: float = 10
) -> Program:
    command = python_module("turnkeep", *arguments)
    return Program(name, command, environment=environment, stop_seconds=stop_seconds)
