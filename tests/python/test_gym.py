"""Training on a Gymnasium environment."""

import json
import signal

import gymnasium
import numpy as np
import pytest
from conftest import quick
from PIL import Image

import piqt

TOY = "--gym toys:Toy-v0"


def toy(**kwargs):
    return TOY + "".join(f" --set env.kwargs.{key}={value}" for key, value in kwargs.items())


@pytest.mark.parametrize(
    "guises",
    [
        [
            {},
            {"looks": "first"},
            {"looks": "floats"},
            {"pay": "minus"},
            {"flag": "success"},
            {"flag": "none"},
            {"fault": "print"},
        ],
        [{"looks": "dict"}, {"looks": "backwards"}],
    ],
)
def test_the_guise_of_an_environment_does_not_change_what_is_learned(desk, guises):
    for index, guise in enumerate(guises):
        desk.train(toy(**guise), out=index)
        assert desk.weights(str(index)) == desk.weights("0"), guise


@pytest.mark.parametrize("kwargs", [{"looks": "image", "low": 0, "high": 512}, {"looks": "vector", "pay": "dense"}])
def test_a_task_is_learned_from_random_actions_and_played_in_its_own_units(desk, kwargs):
    said = desk.train(toy(**kwargs), steps=600)
    assert ("rewards: dense" in said) == ("pay" in kwargs)
    assert desk.json(f"eval --policy random {toy(**kwargs)} --episodes 100")["success"] < 0.4
    assert desk.json("eval run --episodes 50")["success"] > 0.9
    env, policy = gymnasium.make("toys:Toy-v0", **kwargs), piqt.Policy.load(desk.path / "run")
    action = policy.act(env.reset(seed=0)[0])
    assert env.action_space.contains(action) and action[1] > (env.action_space.low + env.action_space.high)[1] / 2


def test_an_explorer_acts_in_the_environments_units(desk):
    where = f"{toy(low=0, high=512, looks='vector')} --explorer toys:explorer"
    assert desk.json(f"eval --policy scripted {where} --episodes 20")["success"] == 1
    desk.train(f"{where} --set collect.ratio=0 --set run.log_seconds=0", steps=300)
    assert json.loads((desk.path / "run/metrics.jsonl").read_text().splitlines()[0])["scripted_success"] == 1
    action = piqt.Policy.load(desk.path / "run").act(np.array([-0.5, 290]))
    assert abs(action[1] - 384) < 60
    assert "--explorer" in desk.refused(f"eval --policy scripted {TOY}")


def test_a_resumed_run_equals_an_unbroken_one_and_can_be_fine_tuned(desk):
    where = f"{toy(looks='nested')} --set model.frames=3"
    desk.train(where, out="whole", steps=40)
    desk.train(where)
    desk.ok("train --resume run --steps 40 --device cpu")
    assert desk.weights() == desk.weights("whole")
    desk.train(f"{where} --init run --seed 5", out="tuned", steps=0)
    assert desk.weights("tuned") == desk.weights()
    assert (desk.path / "tuned/interface.json").read_text() == (desk.path / "run/interface.json").read_text()
    desk.train(f"{where} --seed 1", out="afresh", steps=0)
    assert desk.json("report tuned afresh")["comparisons"][0]["differences"]


def test_fine_tuning_spans_the_new_environments_actions(desk):
    desk.train(toy(looks="vector"))
    assert "to [1.0, 512.0]" in desk.train(f"{toy(looks='vector', low=0, high=512)} --init run", out="tuned")


def test_a_kind_of_reward_replaces_another_but_not_within_a_run(desk):
    (desk.path / "my.toml").write_text("env.reward.sparse = [0, 1]")
    assert "rewards: dense" in desk.train(f"{TOY} --config my.toml --set env.reward.dense=[0,1]")
    config = desk.path / "run/config.toml"
    config.write_text(config.read_text().replace("dense = [", "sparse = ["))
    assert "env.reward cannot change" in desk.refused("train --resume run --steps 30 --device cpu")


def test_an_environment_that_marks_no_success_is_not_said_to_fail(desk):
    desk.train(toy(pay="dense"))
    silent = f"{toy(pay='dense', flag='none')} --episodes 2"
    assert desk.json("eval run --episodes 2")["tells_success"]
    assert not desk.json(f"eval run {silent}")["tells_success"]
    assert "succeeded" not in desk.ok(f"watch run {silent} --out clip.gif")


@pytest.mark.parametrize(
    ("where", "causes"),
    [
        (toy(high="'inf'"), ["action dimension 1", "inf"]),
        (toy(fault="discrete"), ["Discrete(3)", "Box"]),
        (toy(fault="nan-state", looks="vector"), ["`observation`", "NaN"]),
        (toy(fault="nan-reward"), ["reward", "NaN"]),
        (toy(high="inf"), ["env.kwargs", "inf"]),
        (toy(colour="red"), ["TypeError", "colour"]),
        ("--gym nowhere:Toy-v0", ["nowhere"]),
        ("--gym toys:Game-v0", ["Game"]),
        (f"{TOY} --explorer toys", ["MODULE:FUNCTION"]),
        (f"{TOY} --set env.control=blocking", ["env.control"]),
    ],
)
def test_what_cannot_work_is_refused_by_name(desk, where, causes):
    message = desk.refused(f"train {quick()} {where}")
    assert all(cause in message for cause in causes), message
    assert not (desk.path / "run").exists()


@pytest.mark.parametrize(
    ("fault", "causes"),
    [
        ("raise", ["toys.py", "RuntimeError: the gripper fell off"]),
        ("die", ["died", "7"]),
        ("hang", ["timed out", "misbehave"]),
    ],
)
def test_a_failing_environment_is_reported_and_the_run_is_saved(desk, fault, causes):
    where = f"{toy(fault=fault, fault_after=400)} --set env.timeout=1 --set env.copies=1"
    said = desk.run(2, f"train {quick(steps=1000)} {where}")[1]
    assert all(cause in said for cause in causes), said
    step = desk.json("eval run --episodes 1")["step"]
    assert step > 0 and f"saved at step {step}" in said
    desk.ok(f"train --resume run --steps {step + 10} --device cpu")


def test_the_episodes_of_a_round_that_fails_are_kept(desk):
    where = f"{toy(fault='raise', fault_after=100)} --set env.copies=1 --set collect.scripted_episodes=32"
    assert "saved at step 0" in desk.refused(f"train {quick()} {where}")
    assert list((desk.path / "run/checkpoint").glob("*.episodes"))


def test_an_environment_has_time_to_close(desk):
    desk.ok(f"eval --policy random --episodes 1 --threads 1 {toy(fault='slow-close')}")
    assert (desk.path / "closed").exists()


def test_ctrl_c_saves_the_run(desk):
    with desk.start(f"train {quick(steps=10**6)} {TOY} --set run.log_seconds=0") as process:
        assert any(line.startswith("step ") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "--resume run --steps 1000000`" in process.communicate()[1] and process.returncode == 0


def test_watch_shows_the_camera_or_what_the_environment_renders(desk):
    for where, size in [(toy(looks="first"), (320, 268)), ("--gym piqt:piqt/SaycanPick-v0", (320, 360))]:
        desk.ok(f"watch --policy random {where} --episodes 1 --out clip.gif")
        with Image.open(desk.path / "clip.gif") as clip:
            assert clip.size == size and clip.n_frames > 1
    assert "nothing to show" in desk.refused(f"watch --policy random {toy(looks='vector')} --out clip.gif")


def test_a_policy_from_a_world_plays_the_same_world_through_gymnasium(pick):
    assert pick.json("eval run --gym piqt:piqt/SaycanPick-v0 --episodes 2")["mean_steps"] > 1
    assert "2" in pick.refused(f"eval run {TOY}")
