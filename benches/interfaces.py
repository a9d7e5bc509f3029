#!/usr/bin/env python3
"""What each way in and out of piqt costs, for a policy that was trained on a built-in world with markers.

pip install . onnxruntime msgpack websockets typing_extensions; pip install --no-deps openpi-client
python benches/interfaces.py runs/saycan-pick-1
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import onnxruntime
from openpi_client.websocket_client_policy import WebsocketClientPolicy

import piqt

PIQT = [sys.executable, "-m", "piqt"]
SEED = 100
Act = Callable[[dict[str, Any], bool], Any]


def play(env: gymnasium.Env[Any, Any], act: Act, episodes: int) -> float:
    """The success rate on the scenes of `piqt eval`. `act` is told whether an episode starts."""
    successes = 0
    for episode in range(episodes):
        observation, first, ended = env.reset(seed=None if episode else SEED)[0], True, False
        while not ended:
            observation, _, terminated, truncated, _ = env.step(act(observation, first))
            first, ended = False, terminated or truncated
        successes += terminated
    return successes / episodes


def evaluate(*words: object) -> tuple[dict[str, Any], float]:
    """`piqt eval` on one thread, and its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [*PIQT, "eval", "--json", "--threads=1", f"--seed={SEED}", *map(str, words)]
    result = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return result, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def median_ms(times: list[float]) -> str:
    return f"median {1e3 * statistics.median(times):.2f} ms"


def timed(times: list[float], call: Callable[..., Any], *arguments: Any) -> Any:
    started = time.perf_counter()
    result = call(*arguments)
    times.append(time.perf_counter() - started)
    return result


def stepping(env: gymnasium.Env[Any, Any], experiment: str, episodes: int) -> None:
    """The explorer plays the same episodes from either side. The two take turns, and each keeps its best."""
    explore, rust, python = env.get_wrapper_attr("scripted_action"), [], []
    for _ in range(5):
        (result, whole), (_, start) = (
            evaluate("--policy=scripted", f"--experiment={experiment}", f"--episodes={n}") for n in (episodes, 1)
        )
        started = time.process_time()
        play(env, lambda *_: explore(), episodes)
        python.append(time.process_time() - started)
        rust.append(whole - start)
    rust_us, python_us = (1e6 * min(times) / (episodes * result["mean_steps"]) for times in (rust, python))
    print(f"a step: {rust_us:.0f} µs from Rust, {python_us:.0f} µs from Python ({python_us / rust_us - 1:+.1%})")


def serving(env: gymnasium.Env[Any, Any], run: Path, episodes: int) -> None:
    with subprocess.Popen(
        [*PIQT, "serve", run, "--port=0"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        assert server.stdout
        try:
            client, times = WebsocketClientPolicy(server.stdout.readline().strip()), list[float]()
            success = play(
                env, lambda seen, first: timed(times, client.infer, {**seen, "reset": first})["actions"][0], episodes
            )
        finally:
            server.kill()
    print(f"served: {success:.1%}, round trip {median_ms(times)}")
    print(f"piqt eval: {evaluate(run, f'--episodes={episodes}')[0]['success']:.1%}")


def exported(env: gymnasium.Env[Any, Any], run: Path, episodes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*PIQT, "export", run, "--onnx", Path(folder, "policy.onnx")], check=True)
        session = onnxruntime.InferenceSession(Path(folder, "policy.onnx"))
    policy, rng, start = piqt.Policy.load(run), np.random.default_rng(0), {}
    errors, ours, theirs = list[float](), list[float](), list[float]()

    def act(observation: dict[str, Any], first: bool) -> Any:
        if first:
            policy.reset()
            start["first/image"] = observation["image"]
        noise = rng.standard_normal(session.get_inputs()[-1].shape, np.float32)
        inputs = {**observation, **start, "noise": noise, "actions": timed(ours, policy.act, observation)[None]}
        q, action = timed(theirs, session.run, ["q", "action"], inputs)
        errors.append(abs(q[0] - policy.value))
        return action

    print(f"ONNX: {play(env, act, episodes):.1%}, {median_ms(theirs)}, Q within {max(errors):.1e}")
    print(f"Policy.act: {median_ms(ours)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--episodes", type=int, default=700)
    args = parser.parse_args()
    data = (args.run / "policy.safetensors").read_bytes()
    info = json.loads(json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]["info"])
    name = f"piqt/{info['experiment'].title().replace('-', '')}-v0"
    stepping(gymnasium.make(name), info["experiment"], args.episodes)
    serving(gymnasium.make(name, **info["env"]), args.run, args.episodes)
    exported(gymnasium.make(name, **info["env"]), args.run, args.episodes)


if __name__ == "__main__":
    main()
