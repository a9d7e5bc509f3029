#!/usr/bin/env python3
"""piqt beside Stable-Baselines3's SAC on saycan-pick, with the same minutes, cores and explorer episodes.

    pip install . stable-baselines3 "minari[hdf5]"
    python benches/sac_peer.py --minutes 10

Both then collect episodes of their own, and neither meets the explorer again. SAC's clock starts once its
buffer is filled, and piqt's before it reads the data.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import minari
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.callbacks import BaseCallback

import piqt

EXPERIMENT, ID = "saycan-pick", "piqt/SaycanPick-v0"
EXPLORER_EPISODES, EVALUATION_SEED = 3000, 100


def command(*words: object) -> str:
    return subprocess.check_output([sys.executable, "-m", "piqt", *map(str, words)], text=True)


class Deadline(BaseCallback):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.end = time.monotonic() + seconds

    def _on_step(self) -> bool:
        return time.monotonic() < self.end


def train_sac(data: Path, minutes: float) -> SAC:
    # One encoder for actor and critics, and a small batch, buy it several times the updates.
    model = SAC(
        "MultiInputPolicy",
        gymnasium.make(ID),
        buffer_size=150_000,
        learning_starts=0,
        batch_size=64,
        gamma=0.9,
        tau=0.01,
        train_freq=2,
        ent_coef="auto_0.01",
        policy_kwargs={"share_features_extractor": True},
        device="cpu",
        seed=0,
    )
    for episode in minari.MinariDataset(data / "data"):
        seen = {**episode.observations, "image": episode.observations["image"].transpose(0, 3, 1, 2)}
        for step in range(len(episode)):
            now, then = ({key: values[at : at + 1] for key, values in seen.items()} for at in (step, step + 1))
            done = episode.terminations[step : step + 1] | episode.truncations[step]
            info = {"TimeLimit.truncated": episode.truncations[step]}
            model.replay_buffer.add(now, then, episode.actions[step], episode.rewards[step], done, [info])
    model.learn(10**9, Deadline(60 * minutes))
    return model


def evaluate(model: SAC, episodes: int) -> float:
    """On the scenes of `piqt eval`."""
    env, successes = gymnasium.make(ID), 0
    for episode in range(episodes):
        observation, ended = env.reset(seed=None if episode else EVALUATION_SEED)[0], False
        while not ended:
            observation, _, terminated, truncated, _ = env.step(model.predict(observation, deterministic=True)[0])
            ended = terminated or truncated
        successes += terminated
    return successes / episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--episodes", type=int, default=700)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    with tempfile.TemporaryDirectory() as folder:
        data, run, threads = Path(folder, "explorer-v0"), Path(folder, "run"), f"--threads={args.threads}"
        where = ["--experiment", EXPERIMENT, "--episodes", EXPLORER_EPISODES, threads]
        command("dataset", "record", *where, "--format", "minari", "--out", data)
        print(f"explorer: {json.loads(command('dataset', 'info', data, '--json'))['success']:.1%}", flush=True)

        settings = {"collect.scripted_share": 0, "run.final_eval_episodes": 1}
        piqt.train(
            EXPERIMENT,
            dataset=data,
            settings=settings,
            minutes=args.minutes,
            threads=args.threads,
            device="cpu",
            out=run,
        )
        ours = json.loads(
            command("eval", run, "--episodes", args.episodes, "--seed", EVALUATION_SEED, threads, "--json")
        )
        print(f"piqt: {ours['success']:.1%} after {ours['step']} updates", flush=True)

        model = train_sac(data, args.minutes)
        print(f"SAC: {evaluate(model, args.episodes):.1%} after {model._n_updates} updates")


if __name__ == "__main__":
    main()
