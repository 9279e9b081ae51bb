"""Tells which of a run's variables a place is filled in with."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class WatchedVariables(dict[str, Any]):
    """Variables that note which of them are taken."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        super().__init__(variables)
        self.taken: list[str] = []

    def __getitem__(self, name: str) -> Any:
        if name not in self.taken:
            self.taken.append(name)
        return super().__getitem__(name)
