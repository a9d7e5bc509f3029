"""Datasets that Minari and LeRobot wrote, and piqt's as Minari reads them."""

import json
import shutil
import subprocess
import warnings

import gymnasium
import minari
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, quick

import piqt
from piqt.policy import _leaves

TOY = "--gym toys:Toy-v0 --set env.kwargs.looks="


def through_minari(desk, source, *more, form="minari"):
    """The episodes as Minari reads them once piqt has converted them."""
    out = desk.path / f"converted-v{len(list(desk.path.iterdir()))}"
    desk.ok(f"dataset convert --format {form} --out", out, source, *more)
    return list(minari.MinariDataset(out / "data"))


@pytest.mark.parametrize(
    ("storage", "looks"), [("hdf5", "nested"), ("hdf5", "told"), ("arrow", "nested"), ("parquet", "image")]
)
def test_what_minari_wrote_comes_back_as_minari_reads_it(desk, monkeypatch, storage, looks):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(desk.path))
    env = minari.DataCollector(gymnasium.make("toys:Toy-v0", looks=looks), record_infos=True, data_format=storage)
    env.action_space.seed(0)
    for seed in range(12):
        env.reset(seed=seed)
        # An arm that stands still gives JPEG files of one length, which HDF5 stores differently.
        while not any(env.step(env.action_space.sample() * np.float32(seed > 0))[2:4]):
            pass
    with warnings.catch_warnings(action="ignore"):
        original = list(env.create_dataset("toy-v0"))
    info = desk.json("dataset info toy-v0")
    assert (info["episodes"], info["steps"]) == (12, sum(map(len, original)))
    assert 0 < info["success"] == np.mean([episode.terminations[-1] for episode in original]) < 1
    for form in ("minari", "minari-arrow"):
        for ours, theirs in zip(through_minari(desk, "toy-v0", form=form), original, strict=True):
            for name in ("actions", "rewards", "terminations"):
                assert np.array_equal(getattr(ours, name), getattr(theirs, name))
            assert np.array_equal(ours.infos["is_success"], theirs.infos["is_success"])
            got, expected = (dict(_leaves(episode.observations, "")) for episode in (ours, theirs))
            assert got.keys() == expected.keys()
            for key, values in expected.items():
                if key == "prompt":
                    assert list(got[key]) == list(values)
                elif values.dtype == np.uint8:
                    # Two JPEG decoders round differently.
                    assert np.abs(np.int32(got[key]) - values).mean() < 0.5
                else:
                    assert np.array_equal(got[key], np.float32(values))
    desk.train("--dataset toy-v0")
    assert "--gym" in desk.refused("eval run")
    assert desk.json(f"eval run {TOY}{looks} --episodes 2")["episodes"] == 2


def lerobot(desk, version):
    return shutil.copytree(ROOT / "tests/data" / f"lerobot-{version}", desk.path / "demos")


def assert_as_made(episodes):
    """As tests/make_lerobot.py made them: each frame's shade tells its episode and step."""
    assert [len(episode) for episode in episodes] == [5, 6, 7]
    for index, episode in enumerate(episodes):
        steps, seen = np.arange(len(episode)), episode.observations
        assert episode.actions.tolist() == [[100 * step, index] for step in steps]
        assert seen["observation.state"][:-1].tolist() == [[index, step] for step in steps]
        assert (
            seen.get("instruction", seen.get("observation.instruction"))[0]
            == ["pick up the apple", "pick up the sponge"][index % 2]
        )
        for camera in ("top", "wrist"):
            shades = seen[f"observation.images.{camera}"][:-1].mean((1, 2))
            assert np.abs(shades - (80 * index + 10 * steps)[:, None] - [0, 10, 20]).max() < 4


@pytest.mark.parametrize("version", ["2.1", "3.0"])
def test_what_lerobot_wrote_is_read_with_each_frame_beside_its_action(desk, version):
    folder = lerobot(desk, version)
    (folder / "meta/.DS_Store").write_bytes(b"\0")
    assert desk.json("dataset info demos")["action"] == {"low": [0, 0], "high": [600, 2]}
    assert "--demonstrations" in desk.refused(f"train {quick()} --dataset demos")
    assert_as_made(through_minari(desk, folder, "--demonstrations"))
    desk.ok("dataset convert demos --out again --format lerobot")
    assert_as_made(through_minari(desk, "again", "--demonstrations"))
    assert "100.0% successful" in desk.train("--dataset demos --demonstrations")
    image = np.zeros((32, 48, 3), np.uint8)
    action = piqt.Policy.load(desk.path / "run").act(
        {"top": image, "wrist": image, "state": [0, 0], "task": "pick up the apple"}
    )
    assert 0 <= action[0] <= 600


@pytest.mark.parametrize("slips", [(0.03, 0.03, 0.03), (0, -0.04, 0.04), (0.0002, -0.0002, 0.0002)])
def test_frames_pair_with_their_actions_when_timestamps_are_slightly_off(desk, slips):
    path = lerobot(desk, "3.0") / "meta/episodes/chunk-000/file-000.parquet"
    table, name = pq.read_table(path), "videos/observation.images.top/from_timestamp"
    pq.write_table(
        table.set_column(table.column_names.index(name), name, pa.array(table[name].to_numpy() + slips)), path
    )
    assert_as_made(through_minari(desk, "demos", "--demonstrations"))


def test_a_short_or_damaged_video_is_named(desk):
    video = next(lerobot(desk, "2.1").glob("videos/*/*/episode_000001.mp4"))
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", video, "-c", "copy", "-frames:v", "3", desk.path / "short.mp4"], check=True
    )
    for data in ((desk.path / "short.mp4").read_bytes(), video.read_bytes()[:200]):
        video.write_bytes(data)
        assert video.name in desk.refused("dataset convert demos --out out")
        assert not (desk.path / "out").exists()


def test_a_time_out_keeps_its_own_last_observation(desk):
    desk.ok(f"dataset record --policy random {TOY}vector --episodes 20 --out logged")
    episodes = through_minari(desk, "logged")
    assert {bool(episode.truncations[-1]) for episode in episodes} == {True, False}
    for episode in episodes:
        assert np.allclose(np.diff(episode.observations[:, 0]), episode.actions[:, 1], atol=1e-5)
        assert episode.terminations[-1] == (episode.observations[-1, 0] > 1) != episode.truncations[-1]


def test_every_format_teaches_the_same_and_remembers_its_world(desk):
    flawless = "--experiment saycan-knock --set env.explorer_noise=0 --set env.max_steps=60"
    desk.ok(f"dataset record {flawless} --episodes 5 --out piqt")
    assert desk.json("dataset info piqt")["success"] == 1
    for form in ("piqt", "minari", "minari-arrow", "lerobot"):
        if form != "piqt":
            desk.ok(f"dataset convert piqt --format {form} --out {form}")
        # LeRobot lacks the last observation, which only the two auxiliary losses read.
        desk.train(f"--dataset {form} --set ceb.weight=0 --set foresight.weight=0", out=f"run-{form}")
        assert desk.weights(f"run-{form}") == desk.weights("run-piqt")
        assert list(desk.json(f"eval run-{form} --episodes 1")["by_skill"]) == ["knock"]


def test_a_dataset_larger_than_memory_streams_and_resumes_beside_live_episodes(desk):
    desk.ok(f"dataset record --policy random {TOY}image --episodes 1500 --out logged")
    where = f"--dataset logged {TOY}image --set data.memory_mb=2 --set data.ratio=100"
    desk.train(where, out="whole", steps=80)
    desk.train(f"{where} --set data.ratio=0", out="still", steps=80)
    desk.train(where, steps=30)
    desk.ok("train --resume run --steps 80 --device cpu")
    assert desk.weights() == desk.weights("whole") != desk.weights("still")
    assert json.loads((desk.path / "run/metrics.jsonl").read_text().splitlines()[-1])["episodes"] > 50

    desk.train("--dataset logged --set data.memory_mb=999", out="roomy", steps=10)
    config = desk.path / "roomy/config.toml"
    config.write_text(config.read_text().replace("memory_mb = 999", "memory_mb = 2"))
    desk.ok("train --resume roomy --steps 20 --device cpu")
    assert rb"streaming\":true" in (desk.path / "roomy/checkpoint/state.safetensors").read_bytes()

    shutil.rmtree(desk.path / "logged")
    desk.ok(f"dataset record --policy random {TOY}image --episodes 5 --out logged")
    assert "now has" in desk.refused("train --resume run --steps 90 --device cpu")


def test_episodes_recorded_before_a_failure_are_kept(desk):
    where = f"{TOY}vector --set env.kwargs.fault=raise --set env.kwargs.fault_after=200 --threads 1"
    assert "fell off" in desk.refused(f"dataset record --policy random {where} --out logged")
    # The first 12 episodes only settle the scales.
    assert desk.json("dataset info logged")["episodes"] >= 200 // 6 - 12


def test_a_dataset_is_written_through_a_link_to_an_empty_folder(desk):
    (desk.path / "disk").mkdir()
    (desk.path / "link").symlink_to("disk")
    desk.ok("dataset record --episodes 2 --out link")
    assert desk.json("dataset info disk")["episodes"] == 2 and len(list((desk.path / "disk").iterdir())) == 2
    assert "never overwritten" in desk.refused("dataset record --episodes 2 --out link")


def test_a_success_at_the_time_limit_survives_lerobot(desk):
    where = f"{TOY}vector --set env.kwargs.fault=endless --explorer toys:explorer"
    desk.ok(f"dataset record {where} --episodes 3 --format lerobot --out logged")
    assert [len(episode.actions) for episode in through_minari(desk, "logged")] == [6, 6, 6]
