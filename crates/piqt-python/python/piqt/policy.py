"""A trained policy."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from piqt import _piqt


def _leaves(observation: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(observation, Mapping | tuple):
        for name, part in observation.items() if isinstance(observation, Mapping) else enumerate(observation):
            yield from _leaves(part, f"{key}/{name}" if key else str(name))
    else:
        yield key or "observation", observation


def leaves(observation: Any) -> "_piqt._Leaves":
    """An observation as the native half reads it."""
    parts = dict(_leaves(observation, ""))
    texts = {key: value for key, value in parts.items() if isinstance(value, str)}
    arrays = {}
    for key in parts.keys() - texts.keys():
        # A ragged list is no field that a policy reads.
        with suppress(ValueError):
            arrays[key] = np.asarray(parts[key])
    return {key: (a.dtype.str, a.shape, a.tobytes()) for key, a in arrays.items() if a.dtype.kind in "biuf"}, texts


class Policy:
    """Reads observations and gives actions in the units of the environment or data that it learned from."""

    value: float
    """Q of the last action, from 0 to 1."""

    def __init__(self, pilot: _piqt.Pilot) -> None:
        self._pilot, self.value = pilot, float("nan")

    @classmethod
    def load(
        cls,
        run: str | PathLike[str],
        *,
        encoder: str | PathLike[str] | None = None,
        detector: str | PathLike[str] | None = None,
        threshold: float | None = None,
    ) -> "Policy":
        """From a run folder or a policy file. The other arguments are as the flags of `piqt serve`."""
        return cls(_piqt.Pilot(run, encoder, detector, threshold))

    @property
    def reading(self) -> str | None:
        """The skill and objects that this episode's command was read as, if it had one."""
        grounded = self._pilot.grounded()
        return grounded[0] if grounded else None

    @property
    def markers(self) -> NDArray[np.float32] | None:
        """Where the detector found those objects: x, y and a role for each."""
        grounded = self._pilot.grounded()
        return grounded[1] if grounded else None

    def reset(self, seed: int | None = None) -> None:
        """The next observation starts an episode. With a seed, the actions that follow can be repeated."""
        self._pilot.reset(seed)

    def act(self, observation: Any) -> NDArray[np.float32]:
        """An episode's first observation may hold a `command` in place of `markers`.

        Raises `ValueError` if a field cannot be read, a command is unclear, or its objects are not found.
        """
        action, self.value = self._pilot.act(leaves(observation))
        return action
