from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Path = str | PathLike[str]
_Observation = dict[str, NDArray[Any]]

EXPERIMENTS: list[str]
VERSION: str

def main(arguments: list[str]) -> int: ...

class Pilot:
    def __init__(self, path: _Path, encoder: _Path | None) -> None: ...
    def reset(self, seed: int | None) -> None: ...
    def act(
        self, arrays: dict[str, tuple[str, tuple[int, ...], bytes]], texts: dict[str, str]
    ) -> tuple[NDArray[np.float32], float]: ...

class Worlds:
    """`count` copies, or with `None` one whose arrays have no leading axis. `settings` and `spec` are JSON."""

    def __init__(
        self, experiment: str, settings: str, held_out: bool, count: int | None, encoder: _Path | None
    ) -> None: ...
    @property
    def spec(self) -> str: ...
    def instructions(self) -> list[str]: ...
    def scripted_actions(self) -> list[list[float]]: ...
    def reset(self, seeds: list[int | None], task: str | None) -> _Observation: ...
    def step(self, actions: list[list[float]]) -> tuple[_Observation, list[tuple[float, bool, bool, bool]]]:
        """For each copy: the reward, and whether the episode terminated, was truncated and succeeded."""
