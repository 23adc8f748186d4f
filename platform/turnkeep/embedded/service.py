"""What a stack needs to know about each embedded service."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from turnkeep.embedded.home import Home
from turnkeep.embedded.supervisor import Program


@dataclass
class Service(ABC):
    name: ClassVar[str]
    setting: ClassVar[str]  # Holds its URL. If the user sets it, the service is not started.
    port_names: ClassVar[tuple[str, ...]]

    home: Home
    executables: Path
    ports: dict[str, int]

    @abstractmethod
    def url(self) -> str: ...

    @abstractmethod
    def prepare(self) -> Program:
        """Write its data folder and configuration, and say how to run it."""

    @abstractmethod
    def is_ready(self) -> bool: ...

    def provision(self) -> None:  # noqa: B027
        """Create what the application expects to find. Runs at every start."""

    def clean_up(self) -> None:  # noqa: B027
        """Remove what it left outside the home, once it has stopped."""
