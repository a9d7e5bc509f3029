"""A robot as a collector, and `cluster up` from the Python package."""

import json
import signal
import time

import gymnasium
import pytest
from conftest import quick

import piqt


def test_a_robot_pulls_policies_and_its_episodes_are_learned_from(desk):
    desk.ok("dataset record --experiment saycan-pick --episodes 4 --format minari --out data")
    # On a dataset alone no other collector plays, so every episode that the run counts is the robot's.
    with desk.start(f"cluster up {quick(steps=100_000)} --dataset data") as up:
        try:
            url = next(line for line in up.stderr if "--redis" in line).split()[-1]
            robot, env, steps = piqt.Collector(url), gymnasium.make("piqt/SaycanPick-v0"), 0
            deadline = time.monotonic() + 120
            while robot.step < 300 and time.monotonic() < deadline:
                policy, seen, actions, rewards, ended = robot.policy(), [env.reset()[0]], [], [], False
                while not ended:
                    actions.append(policy.act(seen[-1]))
                    observation, reward, terminated, truncated, _ = env.step(actions[-1])
                    seen.append(observation)
                    rewards.append(reward)
                    ended = terminated or truncated
                robot.push(seen, actions, rewards=rewards, terminated=terminated)
                steps += len(actions)
                time.sleep(0.1)
            assert robot.step >= 300
            time.sleep(1)

            with pytest.raises(ValueError, match="observations"):
                robot.push(seen[:-2], actions, rewards=rewards, terminated=False)
            with pytest.raises(ValueError, match="`rewards` or `successes`"):
                robot.push(seen, actions, terminated=False)
            with pytest.raises(ValueError, match="`other`"):
                piqt.Collector(url, "other", timeout=1)
        finally:
            up.send_signal(signal.SIGINT)
        assert "stopped and saved" in up.stderr.read()
    assert json.loads((desk.path / "run/metrics.jsonl").read_text().splitlines()[-1])["env_steps"] == steps
    with pytest.raises(ConnectionError):
        robot.push(seen, actions, rewards=rewards, terminated=False)


def test_a_collector_imports_only_what_its_own_command_names(desk):
    with desk.start(f"cluster up {quick(steps=100_000)} --gym piqt:piqt/SaycanKnock-v0") as up:
        try:
            url = next(line for line in up.stderr if "--redis" in line).split()[-1]
            assert "--gym piqt:piqt/SaycanKnock-v0" in desk.refused("cluster collector --redis", url)
            assert next(line for line in up.stderr if "steps/s" in line)
        finally:
            up.send_signal(signal.SIGINT)
            up.stderr.read()
