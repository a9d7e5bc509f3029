"""A reaching task from pixels: steer the blue dot onto the red one."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

SIDE = 64
Image = NDArray[np.uint8]


class Reach(gymnasium.Env[Image, NDArray[np.float32]]):
    observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
    action_space = gymnasium.spaces.Box(-0.1, 0.1, (2,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Image, dict[str, Any]]:
        super().reset(seed=seed)
        while True:
            self.hand, self.goal = self.np_random.uniform(0.05, 0.95, (2, 2))
            if np.linalg.norm(self.goal - self.hand) > 0.2:
                return self.picture(), {}

    def step(self, action: NDArray[np.float32]) -> tuple[Image, float, bool, bool, dict[str, Any]]:
        self.hand = np.clip(self.hand + action, 0, 1)
        success = bool(np.linalg.norm(self.goal - self.hand) < 0.06)
        return self.picture(), float(success), success, False, {"is_success": success}

    def picture(self) -> Image:
        image = np.full((SIDE, SIDE, 3), 40, np.uint8)
        centres = (np.arange(SIDE) + 0.5) / SIDE
        for (x, y), colour in ((self.goal, (230, 50, 50)), (self.hand, (60, 120, 255))):
            image[(centres - x) ** 2 + (centres[:, None] - y) ** 2 < 0.05**2] = colour
        return image


def explorer(observation: Image, env: Any) -> NDArray[np.float64]:
    """Heads for the goal, with noise."""
    world = env.unwrapped
    return np.asarray(np.clip(world.goal - world.hand, -0.1, 0.1) + world.np_random.normal(0, 0.08, 2))


gymnasium.register("Reach-v0", "reach:Reach", max_episode_steps=30)
