"""The exported graph against the policy itself, from the environment's own observations."""

import json

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest

import piqt
from piqt.policy import _leaves

MAPS = [
    "model.overlay=grey",
    "model.closeups=[]",
    "model.crop=[29,30]",
    "model.sentence_gate=0",
    "model.mlp_norm=batch",
    "model.image_tower=[{conv=8,kernel=3,stride=2,pad=1,norm='batch'},{pool=2}]",
    "model.context_tower=[{conv=4,kernel=3,stride=2,pad=1},{pool=2}]",
    "model.neck=[{conv=8,kernel=3,relu=false}]",
    "model.head=[{conv=8,kernel=3,pad=1,norm='layer'},{pool=3,stride=2}]",
]
CASES = {
    "markers": ("piqt:piqt/Saycan297-v0", {}, ["preset=laptop", "collect.scripted_episodes=8"]),
    "planes": ("piqt:piqt/Saycan297-v0", {}, ["model.overlay=planes", "model.frames=2"]),
    "maps": ("piqt:piqt/SaycanMove-v0", {}, MAPS),
    "gated": ("piqt:piqt/SixObjects-v0", {}, []),
    "added": ("piqt:piqt/SixObjects-v0", {}, ["model.sentence_gate=0"]),
    "clock": ("toys:Toy-v0", {"looks": "first", "low": 0, "high": 512}, ["model.frames=3"]),
    "cameras": ("toys:Toy-v0", {"looks": "nested"}, []),
    "vector": ("toys:Toy-v0", {"looks": "vector"}, ["model.frames=2"]),
}


def feed(session, env, history, frames):
    """Each input but `actions` and `noise`, as docs/deployment.md describes it."""
    given = {"step": [len(history) - 1], "action_low": env.action_space.low, "action_high": env.action_space.high}
    given |= history[-1] | {f"first/{key}": value for key, value in history[0].items()}
    recent = ([history[0]] * frames + history)[-frames:]
    inputs = {}
    for port in session.get_inputs()[:-2]:
        stacked = len(port.shape) > np.ndim(given[port.name])
        value = [fields[port.name] for fields in recent] if stacked else given[port.name]
        inputs[port.name] = np.asarray(value, np.uint8 if "uint8" in port.type else np.float32)
    return inputs


@pytest.mark.parametrize("case", CASES)
def test_the_graph_gives_the_policys_q_values_and_searches_as_defined(desk, case):
    gym, kwargs, settings = CASES[case]
    settings = settings + [f"env.kwargs.{key}={value}" for key, value in kwargs.items()]
    # Enough learning for Q to depend on what it sees.
    settings = ["target.polyak=0.5", "target.discount=0.7", "collect.ratio=0", *settings]
    desk.train(f"--gym {gym} --explorer {gym.split(':')[0]}:explorer", *(f"--set={s}" for s in settings), steps=150)
    desk.ok("export run --onnx policy.onnx")
    onnx.checker.check_model(desk.path / "policy.onnx", full_check=True)
    session = onnxruntime.InferenceSession(desk.path / "policy.onnx")
    data = (desk.path / "run/policy.safetensors").read_bytes()
    info = json.loads(json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]["info"])
    env, policy, rng, values = (
        gymnasium.make(gym, **kwargs),
        piqt.Policy.load(desk.path / "run"),
        np.random.default_rng(0),
        [],
    )
    cem, low, high = info["cem"], env.action_space.low, env.action_space.high
    for seed in range(4):
        observation, history, ended = env.reset(seed=seed)[0], [], False
        policy.reset()
        while not ended and len(history) < 4:
            history.append(dict(_leaves(observation, "")))
            noise = rng.standard_normal((cem["iterations"], cem["samples"], len(low)), np.float32)
            inputs = {**feed(session, env, history, info["model"]["frames"]), "noise": noise}

            def q(actions, inputs=inputs):
                return session.run(["q"], {**inputs, "actions": np.float32(actions)})[0]

            action = policy.act(observation)
            assert abs(q([action])[0] - policy.value) < 1e-5
            values.append(policy.value)

            best, value = session.run(["action", "value"], {**inputs, "actions": action[None]})
            mean, spread = (low + high) / 2, cem["initial_std"] * (high - low) / 2
            for normal in noise:
                candidates = np.clip(mean + spread * normal, inputs["action_low"], inputs["action_high"])
                elites = candidates[np.argsort(-q(candidates), kind="stable")[: cem["elites"]]]
                mean, spread = elites.mean(0), np.maximum(elites.std(0), 0.01 * (high - low) / 2)
            assert abs(q([best])[0] - value) < 1e-5 and abs(q(elites)[0] - value) < 1e-3
            observation, _, terminated, truncated, _ = env.step(
                np.clip(rng.uniform(low, high), low, high).astype(np.float32)
            )
            ended = terminated or truncated
    assert np.ptp(values) > 0.01


def test_the_policy_cannot_be_overwritten_by_its_export(pick):
    assert ".onnx" in pick.refused("export run --onnx run/policy.safetensors")
