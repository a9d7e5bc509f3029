"""These tests run against the installed wheel, whose `python -m piqt` is the command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "docs/example"


class Desk:
    """A working folder in which to run the command."""

    def __init__(self, path):
        self.path = path

    def start(self, words, *more, **environment):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment}
        command = [sys.executable, "-m", "piqt", *words.split(), *map(str, more)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.path, env=environment, **pipes)

    def run(self, code, words, *more):
        with self.start(words, *more) as process:
            out, err = process.communicate()
        assert process.returncode == code and "panicked" not in err, out + err
        return out, err

    def ok(self, words, *more):
        """Returns standard error."""
        return self.run(0, words, *more)[1]

    def json(self, words, *more):
        return json.loads(self.run(0, words + " --json", *more)[0])

    def refused(self, words, *more):
        """Returns the message."""
        return self.run(2, words, *more)[1].split("error: ", 1)[1]

    def train(self, words, *more, out="run", steps=20):
        return self.ok(f"train {quick(out, steps)} {words}", *more)

    def weights(self, run="run"):
        data = (self.path / run / "policy.safetensors").read_bytes()
        return data[8 + int.from_bytes(data[:8], "little") :]


def quick(out="run", steps=20):
    return f"--preset debug --device cpu --steps {steps} --out {out} --set run.final_eval_episodes=1"


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture(scope="session")
def pick(tmp_path_factory):
    """A desk with a short run on saycan-pick."""
    desk = Desk(tmp_path_factory.mktemp("pick"))
    desk.train("--experiment saycan-pick", steps=60)
    return desk
