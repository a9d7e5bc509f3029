"""A robot as one more collector of a cluster."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from piqt import _piqt
from piqt.policy import Policy, leaves


class Collector:
    """Pulls a run's newest policy, and pushes episodes in the units of that run's environment or dataset."""

    step: int
    """The gradient steps behind the last policy."""

    def __init__(
        self,
        redis: str | None = None,
        run: str = _piqt.RUN,
        *,
        encoder: str | PathLike[str] | None = None,
        timeout: float = 30,
    ) -> None:
        """`redis`, `run` and `encoder` are as the flags. It waits for the run for up to `timeout` seconds."""
        self._robot, self.step = _piqt.Robot(redis, run, encoder, timeout), 0

    def policy(self) -> Policy:
        """The newest one, ready for an episode. While the learner is gone, the last one."""
        pilot, self.step = self._robot.pilot()
        return Policy(pilot)

    def push(
        self,
        observations: Sequence[Any],
        actions: Sequence[ArrayLike],
        *,
        terminated: bool,
        rewards: Sequence[float] | None = None,
        successes: Sequence[bool] | None = None,
        example: bool = False,
        skill: str = "robot",
    ) -> None:
        """One episode, with an observation before each action and one after the last.

        `terminated` is false if time ran out. `example` says that a success is worth imitating, as a person's is.
        Raises `ValueError` if the episode cannot be read, and `ConnectionError` if no server takes it.
        """
        steps = [leaves(seen) for seen in observations], [np.ravel(action).tolist() for action in actions]
        values = None if rewards is None else [float(reward) for reward in rewards]
        flags = None if successes is None else [bool(success) for success in successes]
        self._robot.push(steps, (values, flags, bool(terminated)), skill, example)
