"""Runs one copy of a Gymnasium environment for piqt. process.rs describes the messages."""

from __future__ import annotations

import faulthandler
import importlib
import json
import math
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import gymnasium
    import numpy as np

Reply = tuple[dict[str, Any], dict[str, Any]]
UNLIMITED_STEPS = 1000


class Unusable(Exception):
    """What piqt cannot work with. A traceback would add nothing."""


class Session:
    def make(self, settings: dict[str, Any]) -> Reply:
        # Imported late, so that whatever they print is kept out of the replies.
        global gymnasium, np
        try:
            import gymnasium
            import numpy as np
        except ImportError as error:
            raise Unusable(f"{error} in {sys.executable}; install gymnasium there, or set PIQT_PYTHON") from None

        config = settings["config"]
        self.id, self.kwargs = settings["id"], {"max_episode_steps": config.get("max_steps"), **config["kwargs"]}
        self.open()
        if name := config.get("explorer"):
            module, _, function = name.partition(":")
            if not function:
                raise Unusable(f"the explorer `{name}` must be named as MODULE:FUNCTION")
            self.script = getattr(importlib.import_module(module), function)

        actions = self.env.action_space
        if not isinstance(actions, gymnasium.spaces.Box) or actions.dtype.kind != "f":
            raise Unusable(f"its action space is {actions}, but piqt needs a Box of floats")
        self.actions = actions
        self.leaves = list(self.walk(self.env.observation_space, ()))
        forms = {key: self.form(key, space) for key, _, space in self.leaves}
        return {"forms": forms}, {"low": actions.low, "high": actions.high}

    def open(self, **more: str) -> None:
        self.env = gymnasium.make(self.id, **{**self.kwargs, **more})
        if not (self.env.spec and self.env.spec.max_episode_steps):
            self.env = gymnasium.wrappers.TimeLimit(self.env, UNLIMITED_STEPS)

    def walk(self, space: Any, path: tuple[Any, ...]) -> Iterator[tuple[str, tuple[Any, ...], Any]]:
        """Each plain space, with its key and the way to its value in an observation."""
        if isinstance(space, (gymnasium.spaces.Dict, gymnasium.spaces.Tuple)):
            parts = space.spaces.items() if isinstance(space.spaces, dict) else enumerate(space.spaces)
            for name, part in parts:
                yield from self.walk(part, (*path, name))
        else:
            yield "/".join(map(str, path)) or "observation", path, space

    def form(self, key: str, space: Any) -> Any:
        if isinstance(space, gymnasium.spaces.Text):
            return "text"
        if space.shape is None or space.dtype is None:
            raise Unusable(f"the observation's `{key}` is a {type(space).__name__}, which is no array or text")
        shape = [int(side) for side in space.shape]
        if space.dtype == np.uint8:
            return {"bytes": {"shape": shape}}
        ends = [float(space.low.min()), float(space.high.max())] if getattr(space, "low", np.empty(0)).size else None
        return {"floats": {"shape": shape, "range": ends if ends and max(map(abs, ends)) < 1e30 else None}}

    def fields(self, observation: Any) -> dict[str, Any]:
        self.observation = observation
        fields = {self.render: self.env.render()} if self.render else {}
        for key, path, _ in self.leaves:
            value = observation
            for name in path:
                try:
                    value = value[name]
                except (LookupError, TypeError):
                    raise Unusable(f"the observation lacks `{key}`, which its space has") from None
            fields[key] = value
        return fields

    def reset(self, request: tuple[int, str | None]) -> Reply:
        seed, render = request
        self.render = render if "rgb_array" in self.env.metadata.get("render_modes", ()) else None
        if self.render and self.env.render_mode != "rgb_array":
            self.env.close()
            self.open(render_mode="rgb_array")
        return {}, self.fields(self.env.reset(seed=seed)[0])

    def step(self, action: list[float]) -> Reply:
        shaped = np.array(action, self.actions.dtype).reshape(self.actions.shape)
        # Bounds in float64 may lie just inside their nearest float32.
        observation, reward, terminated, truncated, info = self.env.step(
            shaped.clip(self.actions.low, self.actions.high)
        )
        success = info.get("is_success", info.get("success"))
        outcome = {
            "reward": repr(float(np.asarray(reward).item())),
            "success": None if success is None else bool(success),
            "terminated": bool(terminated),
            "truncated": bool(truncated),
        }
        return outcome, self.fields(observation)

    def explorer(self, _: None) -> Reply:
        return {}, {"action": np.asarray(self.script(self.observation, self.env), np.float32)}


def encode(header: dict[str, Any], fields: dict[str, Any]) -> bytes:
    texts = {key: value for key, value in fields.items() if isinstance(value, str)}
    arrays = {key: np.asarray(value) for key, value in fields.items() if key not in texts}
    listed = [(key, array.dtype.str, array.shape, array.nbytes) for key, array in arrays.items()]
    line = json.dumps({**header, "arrays": listed, "texts": texts}).encode()
    return b"".join([line, b"\n", *(array.tobytes() for array in arrays.values())])


def main() -> None:
    # Environments print, also from C, so the pipes move to descriptors that they do not know.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    replies.write(b"piqt worker\n")
    # Ctrl-C reaches the whole process group, and piqt still needs its workers to finish their episodes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable()
    session, deadline = Session(), math.inf

    def show_a_hang() -> None:
        while True:
            time.sleep(0.25)
            if time.monotonic() >= (missed := deadline):
                faulthandler.dump_traceback()
                # piqt ends this process, unless it is gone itself or the answer came after all.
                time.sleep(10)
                if deadline == missed:
                    os._exit(1)

    threading.Thread(target=show_a_hang, daemon=True).start()
    for line in requests:
        method, argument, seconds = json.loads(line)
        deadline = time.monotonic() + seconds
        try:
            reply = encode(*getattr(session, method)(argument))
        except Unusable as error:
            reply = encode({"error": str(error)}, {})
        except Exception as error:
            frames = error.__traceback__ and error.__traceback__.tb_next
            reply = encode({"error": "\n" + "".join(traceback.format_exception(type(error), error, frames))}, {})
        deadline = math.inf
        replies.write(reply)
        replies.flush()
    if hasattr(session, "env"):
        session.env.close()
    # Threads that the environment left running must not hold piqt up.
    leave = threading.Timer(2, os._exit, [0])
    leave.daemon = True
    leave.start()


if __name__ == "__main__":
    main()
