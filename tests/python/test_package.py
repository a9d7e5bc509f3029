"""The environments, `Policy` and `train`, and the examples in the docs."""

import re
import shutil
import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest
from conftest import EXAMPLE, ROOT
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3.common.env_checker import check_env as check_for_sb3

import piqt

NAMES = ["SaycanPick", "SaycanKnock", "SaycanMove", "Saycan297", "InstanceGrasping", "SixObjects"]


@pytest.mark.parametrize("name", NAMES)
def test_both_checkers_pass_without_a_warning(name):
    env = gymnasium.make(f"piqt:piqt/{name}-v0", render_mode="rgb_array").unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env)
        check_for_sb3(env)


def test_an_episode_is_the_one_that_eval_plays(pick):
    env, steps, successes = gymnasium.make("piqt/SaycanPick-v0"), 0, 0
    for episode in range(30):
        observation, ended = env.reset(seed=None if episode else 7)[0], False
        while not ended:
            observation, _, terminated, truncated, info = env.step(piqt.explorer(observation, env))
            assert env.observation_space.contains(observation) and terminated == info["is_success"]
            steps, ended = steps + 1, terminated or truncated
        successes += terminated
    result = pick.json("eval --policy scripted --experiment saycan-pick --episodes 30 --seed 7")
    assert (result["success"], result["mean_steps"]) == (successes / 30, steps / 30)


def test_the_native_vector_environment_equals_gymnasiums_own():
    ours, theirs = (gymnasium.make_vec("piqt/SixObjects-v0", 3, mode, max_steps=4) for mode in (None, "sync"))
    assert isinstance(ours, piqt.VectorEnv)
    assert data_equivalence(ours.reset(seed=3), theirs.reset(seed=3), exact=True)
    for _ in range(12):
        actions = ours.scripted_actions()
        assert data_equivalence(ours.step(actions)[:4], theirs.step(actions)[:4], exact=True)
    partly = [envs.reset(options={"reset_mask": np.array([False, True, False])})[0] for envs in (ours, theirs)]
    assert data_equivalence(*partly, exact=True)


def test_numpy_settings_and_ragged_extra_fields_are_taken(pick):
    observation = piqt.Env("saycan-pick", max_steps=np.int64(4)).reset(seed=0)[0]
    assert piqt.Policy.load(pick.path / "run").act({**observation, "contacts": [[1], [2, 3]]}).shape == (5,)


def test_a_mistake_raises_an_error_that_names_it(pick):
    env, policy = piqt.Env("saycan-pick"), piqt.Policy.load(pick.path / "run")
    observation, info = env.reset(options={"task": "pick apple"})
    assert info == {"instruction": "pick apple"}
    for mistake, cause in [
        (lambda: piqt.Env("juggling"), "saycan-pick"),
        (lambda: piqt.Env("saycan-pick", colour="red"), "colour"),
        (lambda: env.reset(options={"task": "fly"}), "fly"),
        (lambda: env.step([0, 0]), "5 values"),
        (lambda: env.step([np.nan] * 5), "not finite"),
        (lambda: piqt.Policy.load("nowhere"), "nowhere"),
        (lambda: policy.act({**observation, "state": observation["state"][:3]}), "`state` has 3 values"),
        (lambda: policy.act({**observation, "image": np.float32(observation["image"])}), "floats from 0 to 1"),
        (lambda: policy.act(observation["image"]), "reads `state`"),
    ]:
        with pytest.raises(ValueError, match=cause):
            mistake()


def test_train_returns_its_run_or_raises_the_commands_message(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"env.kwargs": {"looks": "vector"}, "model.q_mlp": [8], "target.return_floor": False}
    run = piqt.train(gym="toys:Toy-v0", preset="debug", steps=10, device="cpu", settings=settings)
    policy = piqt.Policy.load(run)
    actions = [policy.reset(seed) or policy.act([0.0, 300.0]).tolist() for seed in (1, 1, 2)]
    assert actions[0] == actions[1] != actions[2] and 0 < policy.value < 1
    with pytest.raises(piqt.TrainingError, match="^target.discount is 2"):
        piqt.train(settings={"target.discount": 2})


@pytest.mark.parametrize("page", ["python", "gymnasium", "datasets", "deployment"])
def test_the_examples_in_the_docs_run(desk, page):
    shutil.copy(EXAMPLE / "reach.py", desk.path)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    assert blocks
    servers, script = [], ""
    try:
        for language, code in blocks:
            if language == "python":
                script += re.sub(r"minutes=\d+", "preset='debug', steps=10", code)
                continue
            for words in re.findall(r"^piqt (.*?)(?: +#.*)?$", code, re.MULTILINE):
                words = re.sub(
                    r"--minutes \d+",
                    "--preset debug --steps 10 --set env.image=[64,64]",
                    re.sub(r"--episodes \d+", "--episodes 8", words),
                )
                if words.startswith("serve"):
                    servers.append(desk.start(words + " --port 0"))
                    port = servers[-1].stdout.readline().rsplit(":", 1)[1].strip()
                else:
                    desk.ok(words)
        subprocess.run(
            [sys.executable, "-c", script.replace("8000", port) if servers else script], cwd=desk.path, check=True
        )
    finally:
        for server in servers:
            server.kill()
            server.communicate()
