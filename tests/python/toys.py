"""One small task in many guises. The hand must go right; the episode times out after six steps."""

import ctypes
import os
import threading
import time
from collections import OrderedDict
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Toy(gymnasium.Env):
    def __init__(self, looks="image", pay="sparse", high=1.0, low=-1.0, fault=None, fault_after=0, flag="is_success"):
        self.looks, self.pay, self.fault, self.fault_after, self.flag = looks, pay, fault, fault_after, flag
        self.action_space = spaces.Box(np.float32([-1, low]), np.float32([1, high]))
        if fault == "discrete":
            self.action_space = spaces.Discrete(3)
        self.hand, self.steps = 0.0, 0
        self.observation_space = self.space_of(self.observe())

    def space_of(self, value):
        if isinstance(value, dict):
            return spaces.Dict(OrderedDict((key, self.space_of(part)) for key, part in value.items()))
        if isinstance(value, tuple):
            return spaces.Tuple(map(self.space_of, value))
        if isinstance(value, str):
            return spaces.Text(40, charset="abcdefghijklmnopqrstuvwxyz ")
        ends = (0, 255) if value.dtype == np.uint8 else (0, 1) if value.ndim > 1 else (-np.inf, np.inf)
        return spaces.Box(*ends, value.shape, value.dtype)

    def observe(self):
        image = np.zeros((40, 56, 3), np.uint8)
        image[..., 2] = np.arange(40)[:, None] * 5
        column = int(np.clip(24 + 8 * np.nan_to_num(self.hand), 0, 48))
        image[12:20, column : column + 8, :2] = (255, 128)
        state, grey = np.array([self.hand, 300 + 20 * self.hand]), image[::2, ::2, 0].copy()
        return {
            "image": image,
            "first": image.transpose(2, 0, 1),
            "floats": np.float32(image) / 255,
            "vector": state,
            "dict": {"a": image, "b": grey, "c": state, "d": -state[:1]},
            "backwards": {"d": -state[:1], "c": state, "b": grey, "a": image},
            "nested": {"arm": (state, -state), "cameras": {"wrist": np.float32(grey) / 255, "top": image}},
            "told": {"pixels": image, "prompt": "pick up the apple", "markers": np.float32([[0.25, 0.5]])},
        }[self.looks]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand = self.np_random.uniform(-1, 0)
        return self.observe(), {self.flag: False}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        low, high = self.action_space.low[1], self.action_space.high[1]
        self.hand += (2 * float(action[1]) - low - high) / (high - low)
        won = bool(self.hand > 1)
        reward = {"sparse": float(won), "minus": won - 1.0, "dense": -min(3, abs(1 - self.hand))}[self.pay]
        if self.fault and self.steps > self.fault_after:
            reward = self.misbehave(reward)
        return self.observe(), reward, won and self.fault != "endless", False, {self.flag: won}

    def close(self):
        if self.fault == "slow-close":
            threading.Thread(target=time.sleep, args=[600]).start()
            time.sleep(3)
            Path("closed").touch()

    def misbehave(self, reward):
        if self.fault == "print":
            print('{"error": "from Python"}')
            ctypes.CDLL(None).puts(b"from C")
            os.write(1, b"from a descriptor\n")
        elif self.fault == "raise":
            raise RuntimeError("the gripper fell off")
        elif self.fault == "hang":
            time.sleep(600)
        elif self.fault == "die":
            os._exit(7)
        elif self.fault == "nan-state":
            self.hand = float("nan")
        return float("nan") if self.fault == "nan-reward" else reward


def explorer(observation, env):
    return [0, 0.75 * env.action_space.high[1] + 0.25 * env.action_space.low[1]]


gymnasium.register("Toy-v0", "toys:Toy", max_episode_steps=6)
