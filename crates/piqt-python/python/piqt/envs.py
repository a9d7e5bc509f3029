"""piqt's worlds as Gymnasium environments."""

import json
import os
import secrets
from collections.abc import Sequence
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from piqt import _piqt
from piqt.training import plain

Observation = dict[str, NDArray[Any]]
Path = str | os.PathLike[str]
Split = Literal["train", "held-out"]
METADATA = {"render_modes": ["rgb_array"], "render_fps": 2.5}
# Wide enough for the state, and for a place outside the frame.
LIMIT = 8


def _open(
    experiment: Path, split: Split, count: int | None, encoder: Path | None, settings: dict[str, Any]
) -> tuple[_piqt.Worlds, spaces.Space[Any], spaces.Space[Any]]:
    if split not in ("train", "held-out"):
        raise ValueError(f"split is {split!r}, but must be 'train' or 'held-out'")
    worlds = _piqt.Worlds(
        os.fspath(experiment), json.dumps(settings, default=plain), split == "held-out", count, encoder
    )
    spec = json.loads(worlds.spec)
    sizes = {
        "state": (spec["state_dim"], LIMIT),
        "markers": (3 * spec["markers"], LIMIT),
        "gripper_in_image": (2, LIMIT),
        "instruction_embedding": (spec["embedding_dim"], 1),
        "action_low": (spec["action_dim"], 1),
        "action_high": (spec["action_dim"], 1),
    }
    fields: dict[str, spaces.Space[Any]] = {
        key: spaces.Box(-limit, limit, (size,)) for key, (size, limit) in sizes.items() if size
    }
    fields["image"] = spaces.Box(0, 255, [spec["image"][side] for side in ("height", "width", "channels")], np.uint8)
    return worlds, spaces.Dict(fields), spaces.Box(-1, 1, (spec["action_dim"],))


class Env(gymnasium.Env[Observation, NDArray[np.float32]]):
    """One of piqt's experiments, by name or from a TOML file.

    Further keywords are its `env.*` settings, such as `control="blocking"`.
    """

    metadata = METADATA

    def __init__(
        self,
        experiment: Path,
        split: Split = "train",
        render_mode: str | None = None,
        encoder: Path | None = None,
        **settings: Any,
    ) -> None:
        self._worlds, self.observation_space, self.action_space = _open(experiment, split, None, encoder, settings)
        self.render_mode = render_mode
        self._frame: NDArray[np.uint8] | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """`options={"task": ...}` takes an instruction that `piqt tasks` lists."""
        super().reset(seed=seed)
        if seed is None and self._frame is None:
            seed = secrets.randbits(63)
        observation = self._worlds.reset([seed], [True], (options or {}).get("task"))
        self._frame = observation["image"]
        return observation, {"instruction": self._worlds.instructions()[0]}

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        observation, [(reward, terminated, truncated, success)] = self._worlds.step([np.ravel(action).tolist()])
        self._frame = observation["image"]
        return observation, reward, terminated, truncated, {"is_success": success}

    def render(self) -> Any:
        return self._frame.copy() if self.render_mode and self._frame is not None else None

    def scripted_action(self) -> NDArray[np.float32]:
        """What the noisy explorer would do now."""
        return np.array(self._worlds.scripted_actions()[0], np.float32)


class VectorEnv(gymnasium.vector.VectorEnv[Observation, NDArray[np.float32], NDArray[Any]]):
    """Copies of an `Env` that step on every core, without the GIL. One whose episode ends resets on the next step."""

    metadata = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int,
        experiment: Path,
        split: Split = "train",
        render_mode: str | None = None,
        encoder: Path | None = None,
        **settings: Any,
    ) -> None:
        self._worlds, observations, actions = _open(experiment, split, num_envs, encoder, settings)
        self.single_observation_space, self.observation_space = observations, batch_space(observations, num_envs)
        self.single_action_space, self.action_space = actions, batch_space(actions, num_envs)
        self.num_envs, self.render_mode = num_envs, render_mode
        self._frames: NDArray[np.uint8] | None = None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        if seed is None or isinstance(seed, int | np.integer):
            seed = [None if seed is None else int(seed) + index for index in range(self.num_envs)]
        seeds = [secrets.randbits(63) if one is None and self._frames is None else one for one in seed]
        options, every = options or {}, np.ones(self.num_envs, bool)
        mask = every if self._frames is None else np.asarray(options.get("reset_mask", every), bool)
        observations = self._worlds.reset(seeds, mask.tolist(), options.get("task"))
        self._frames = observations["image"]
        return observations, {"instruction": np.array(self._worlds.instructions(), object), "_instruction": mask}

    def step(self, actions: ArrayLike) -> tuple[Observation, NDArray[Any], NDArray[Any], NDArray[Any], dict[str, Any]]:
        observations, outcomes = self._worlds.step(np.reshape(actions, (self.num_envs, -1)).tolist())
        rewards, terminated, truncated, successes = map(np.array, zip(*outcomes, strict=True))
        self._frames = observations["image"]
        info = {"is_success": successes, "_is_success": np.ones(self.num_envs, bool)}
        return observations, rewards, terminated, truncated, info

    def render(self) -> Any:
        return tuple(self._frames.copy()) if self.render_mode and self._frames is not None else None

    def scripted_actions(self) -> NDArray[np.float32]:
        """What each copy's noisy explorer would do now."""
        return np.array(self._worlds.scripted_actions(), np.float32)


def explorer(observation: Observation, env: gymnasium.Env[Any, Any]) -> NDArray[np.float32]:
    """A piqt environment's own explorer, in the form that `--explorer piqt:explorer` takes."""
    action: NDArray[np.float32] = env.get_wrapper_attr("scripted_action")()
    return action


def register() -> None:
    for name in _piqt.EXPERIMENTS:
        gymnasium.register(
            f"piqt/{name.title().replace('-', '')}-v0",
            entry_point="piqt.envs:Env",
            vector_entry_point="piqt.envs:VectorEnv",
            kwargs={"experiment": name},
        )
