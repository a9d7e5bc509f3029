"""Short forms of the harnesses that docs/reliability.md reports on."""

import os
import shlex
import subprocess
import sys

import pytest
from conftest import ROOT


def harness(name, *words):
    command = [sys.executable, ROOT / "benches" / name, "--piqt", shlex.join([sys.executable, "-m", "piqt"]), *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("fault", ["kill", "disk", "race", "gpu"])
def test_a_run_survives(fault):
    can_mount = ["unshare", "--map-root-user", "--mount", "true"]
    if sys.platform != "linux" or (fault == "disk" and subprocess.run(can_mount).returncode):
        assert "PIQT_NO_SKIPS" not in os.environ
        pytest.skip("it needs Linux, and a mount namespace to fill a disk")
    assert harness("faults.py", fault, "--times=8").startswith(f"{fault}: ")


@pytest.mark.skipif(sys.platform != "linux", reason="it watches memory through /proc")
def test_each_kind_of_file_works_as_people_save_it_or_is_refused():
    assert "| changed |" in harness("inputs.py", "--times=3")
