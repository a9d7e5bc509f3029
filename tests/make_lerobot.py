"""Writes tests/data/lerobot-VERSION with LeRobot itself: run it once under lerobot 0.3.3 and once under 0.4.4."""

import shutil
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

root = Path(__file__).parent / "data" / f"lerobot-{CODEBASE_VERSION[1:]}"
shutil.rmtree(root, ignore_errors=True)
image = {"shape": (64, 96, 3), "names": ["height", "width", "channels"]}
vector = {"dtype": "float32", "shape": (2,), "names": None}
features = {
    "observation.images.top": {"dtype": "video", **image},
    "observation.images.wrist": {"dtype": "image", **image},
    "observation.state": vector,
    "action": vector,
}
dataset = LeRobotDataset.create("piqt/tests", fps=10, root=root, features=features)
for episode in range(3):
    task = ["pick up the apple", "pick up the sponge"][episode % 2]
    for step in range(5 + episode):
        picture = np.full((64, 96, 3), 80 * episode + 10 * step + np.array([0, 10, 20]), np.uint8)
        values = [picture, picture, np.array([episode, step], np.float32), np.array([100 * step, episode], np.float32)]
        frame = dict(zip(features, values, strict=True))
        if CODEBASE_VERSION == "v2.1":
            dataset.add_frame(frame, task)
        else:
            dataset.add_frame({**frame, "task": task})
    dataset.save_episode()
if CODEBASE_VERSION != "v2.1":
    dataset.finalize()
shutil.rmtree(root / "images", ignore_errors=True)
