"""The policy server, driven by openpi's own client."""

import contextlib
import http.client
import pickle
import socket

import numpy as np
import pytest
from conftest import ROOT
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy as Client
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import piqt

HOST = "127.0.0.1"


@contextlib.contextmanager
def serving(desk, *more, **environment):
    with desk.start("serve run --port 0", *more, **environment) as process:
        try:
            address = process.stdout.readline()
            assert address.startswith(f"ws://{HOST}:")
            yield int(address.rsplit(":", 1)[1])
        finally:
            process.kill()


@pytest.fixture(scope="module")
def port(pick):
    with serving(pick) as port:
        yield port


def observe(seed):
    return piqt.Env("saycan-pick", image=[32, 32]).reset(seed=seed)[0]


def test_each_connection_has_an_episode_of_its_own(pick, port):
    players = [(Client(HOST, port), piqt.Policy.load(pick.path / "run")) for _ in range(2)]
    assert "image" in players[0][0].get_server_metadata()["observation"]
    for step in range(8):
        for index, (client, policy) in enumerate(players):
            observation, reset = observe(10 * index + step), step == 3 + index
            if reset:
                policy.reset()
            reply = client.infer({**observation, "reset": np.bool_(reset)})
            assert reply["actions"].tolist() == [policy.act(observation).tolist()] and reply["value"] == policy.value


def test_a_robot_may_send_openpis_keys_a_larger_image_and_more_than_is_read(port):
    plain = observe(0)
    theirs = {f"observation/{key}": value for key, value in plain.items()}
    theirs["observation/image"] = plain["image"].repeat(7, 0).repeat(7, 1).transpose(2, 0, 1)
    theirs |= {
        "observation/state": plain["state"].tolist(),
        "prompt": "pick it",
        "wrist_image": plain["image"],
        "x": None,
    }
    first, second = (ActionChunkBroker(Client(HOST, port), 1).infer(request)["actions"] for request in (plain, theirs))
    assert first.shape == (5,) and first.tolist() == second.tolist()


def test_an_action_stays_inside_the_bounds_of_its_request(port):
    client, rng = Client(HOST, port), np.random.default_rng(0)
    for _ in range(50):
        low, high = np.sort(rng.uniform(-1, 1, (2, 5)).astype(np.float32), 0)
        [action] = client.infer({**observe(0), "action_low": low, "action_high": high})["actions"]
        assert (low <= action).all() and (action <= high).all()
    with pytest.raises(RuntimeError, match="dimension 0"):
        client.infer({**observe(0), "action_low": high, "action_high": low})


def test_a_slow_or_malformed_client_disturbs_no_other(pick, port):
    class Touch:
        def __reduce__(self):
            return open, (str(pick.path / "touched"), "w")

    good = Client(HOST, port)
    with socket.create_connection((HOST, port)) as slow:
        slow.sendall(b"GET / HT")
        for request, cause in [
            (pickle.dumps(Touch()), "MessagePack"),
            ("text", "binary"),
            (b"\x80", "`state`"),
            (bytes(33 << 20), "32 MB"),
        ]:
            with connect(f"ws://{HOST}:{port}") as bad:
                bad.recv()
                with contextlib.suppress(ConnectionClosed):
                    bad.send(request)
                assert cause in bad.recv()
                with pytest.raises(ConnectionClosed):
                    bad.recv()
            assert good.infer(observe(0))["actions"].shape == (1, 5)
    assert not (pick.path / "touched").exists()
    with pytest.raises(RuntimeError, match="`state` is wrong: value 0 is NaN"):
        good.infer({**observe(0), "state": np.full(17, np.nan)})


def test_a_key_guards_all_but_the_health_check(pick, port):
    with serving(pick, PIQT_API_KEY="secret") as guarded:
        for key in (None, "secre", "secrets"):
            with pytest.raises(InvalidStatus, match="401"):
                Client(HOST, guarded, key)
        assert Client(HOST, guarded, "secret").infer(observe(0))["actions"].shape == (1, 5)
        with contextlib.closing(http.client.HTTPConnection(HOST, guarded)) as connection:
            connection.request("GET", "/healthz")
            assert connection.getresponse().status == 200
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"ws://{HOST}:{port}", origin="https://page.invalid").__enter__()
    assert "PIQT_API_KEY" in pick.refused("serve run --host 0.0.0.0 --port 0")


def test_a_command_stands_in_for_the_markers(pick):
    owl = ROOT / "tests/data/owl"
    first, later = ({key: value for key, value in observe(seed).items() if key != "markers"} for seed in range(2))
    told, marked = piqt.Policy.load(pick.path / "run", detector=owl, threshold=0), piqt.Policy.load(pick.path / "run")
    with serving(pick, "--detector", owl, "--threshold", 0) as port:
        client = Client(HOST, port)
        for step, observation in enumerate([{**first, "command": "Could you grab the soda?"}, later]):
            reply, action = client.infer(observation), told.act(observation).tolist()
            assert reply["reading"] == told.reading == "pick soda" and (reply["markers"] == told.markers).all()
            assert reply["actions"].tolist() == [action]
            assert action == marked.act(later if step else {**first, "markers": told.markers}).tolist()
        assert client.infer({**later, "prompt": "lift the apple"})["reading"] == "pick apple"
        with pytest.raises(RuntimeError, match="nearest readings: `pick apple`"):
            client.infer({**first, "prompt": "wash the apple"})
    with pytest.raises(ValueError, match="has not learned to knock"):
        told.act({**first, "command": "tip the can over"})
    with pytest.raises(ValueError, match="no `soda` was found"):
        piqt.Policy.load(pick.path / "run", detector=owl, threshold=1).act({**first, "command": "grab the soda"})
    assert marked.reading is None
