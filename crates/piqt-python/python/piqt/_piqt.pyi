from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Path = str | PathLike[str]
_Observation = dict[str, NDArray[Any]]
_Leaves = tuple[dict[str, tuple[str, tuple[int, ...], bytes]], dict[str, str]]

EXPERIMENTS: list[str]
RUN: str
VERSION: str

def main(arguments: list[str], launcher: list[str]) -> int: ...

class Pilot:
    def __init__(self, path: _Path, encoder: _Path | None, detector: _Path | None, threshold: float | None) -> None: ...
    def grounded(self) -> tuple[str, NDArray[np.float32]] | None: ...
    def reset(self, seed: int | None) -> None: ...
    def act(self, leaves: _Leaves) -> tuple[NDArray[np.float32], float]: ...

class Robot:
    def __init__(self, redis: str | None, run: str, encoder: _Path | None, timeout: float) -> None: ...
    def pilot(self) -> tuple[Pilot, int]: ...
    def push(
        self,
        steps: tuple[list[_Leaves], list[list[float]]],
        outcome: tuple[list[float] | None, list[bool] | None, bool],
        skill: str,
        example: bool,
    ) -> None:
        """`steps` are the observations and actions; `outcome` is the rewards, the successes and `terminated`."""

class Worlds:
    """`count` copies, or with `None` one whose arrays have no leading axis. `settings` and `spec` are JSON."""

    def __init__(
        self, experiment: str, settings: str, held_out: bool, count: int | None, encoder: _Path | None
    ) -> None: ...
    @property
    def spec(self) -> str: ...
    def instructions(self) -> list[str]: ...
    def scripted_actions(self) -> list[list[float]]: ...
    def reset(self, seeds: list[int | None], mask: list[bool], task: str | None) -> _Observation: ...
    def step(self, actions: list[list[float]]) -> tuple[_Observation, list[tuple[float, bool, bool, bool]]]:
        """For each copy: the reward, and whether the episode terminated, was truncated and succeeded."""
