"""Breaks a training run again and again, and checks that it still ends as the run that nobody touched.

python benches/faults.py kill disk race gpu
python benches/faults.py memory --minutes 120

It needs Linux. `disk` mounts a small file system in a namespace of its own, and `gpu` needs cc and Mesa's lavapipe.
"""

import argparse
import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# A checkpoint after every round, and a replay so small that each one prunes files.
SETTINGS = ["run.checkpoint_seconds=0", "run.log_seconds=0", "replay.memory_mb=8", "run.final_eval_episodes=1"]
NEW = [
    "--preset=debug",
    "--set=run.minutes=60",
    "--experiment=saycan-pick",
    *(f"--set={setting}" for setting in SETTINGS),
]
DISK_MB = 64

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("faults", nargs="+", choices=["kill", "disk", "race", "gpu", "memory"])
parser.add_argument("--piqt", type=shlex.split, default=["target/release/piqt"], help="the command")
parser.add_argument("--times", type=int, default=100, help="kills; there are a fifth as many full disks and races")
parser.add_argument("--minutes", type=float, default=120, help="of the run whose memory is watched")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--mount", action="store_true", help=argparse.SUPPRESS)
args = parser.parse_args()
rng, few = random.Random(args.seed), max(2, args.times // 5)


def check(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {what}")


def start(run: Path, *flags: str, **environment: str) -> subprocess.Popen[str]:
    """Goes on with the run, or if it never began, begins it."""
    where = [f"--resume={run}"] if (run / "config.toml").exists() else [f"--out={run}", *NEW]
    device = [] if environment else ["--device=cpu"]
    command = [*args.piqt, "train", "--threads=1", *device, *where, *flags]
    pipes: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | environment, text=True, **pipes)


def ends(process: subprocess.Popen[str], code: int, *words: str) -> None:
    said = process.communicate(timeout=600)[1]
    told = all(word in said for word in words) and "panicked" not in said
    check(process.returncode == code and told, f"exit code {process.returncode}, after: {said[-2000:]}")


def state(run: Path) -> tuple[dict[str, Any], bytes]:
    """The checkpoint's description, and all its tensors."""
    data = (run / "checkpoint/state.safetensors").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(json.loads(data[8:end])["__metadata__"]["info"]), data[end:]


def step(run: Path) -> int:
    return int(state(run)[0]["counters"]["step"]) if (run / "config.toml").exists() else 0


def half_written(run: Path) -> bool:
    return any(run.glob(".unfinished-*")) or any(run.glob("checkpoint/.unfinished-*"))


def until(is_so: Callable[[], object], process: subprocess.Popen[str]) -> None:
    while not is_so():
        if process.poll() is not None:
            ends(process, 0, "it should still be training")
        time.sleep(0.0002)


def goes_past(run: Path, saved: int, process: subprocess.Popen[str]) -> None:
    until(lambda: step(run) > saved, process)


def compare(run: Path, folder: Path) -> int:
    """Ends the run in the middle of a round. Its weights depend on every episode that it kept on the way."""
    steps, whole = step(run) + 25, folder / "whole"
    for which in (run, whole):
        ends(start(which, f"--steps={steps}"), 0)
    (ours, weights), (theirs, expected) = state(run), state(whole)
    check(weights == expected, "the weights are not those of an unbroken run")
    check(ours["replay"]["held"] == theirs["replay"]["held"], "the replay is not that of an unbroken run")
    files = len(list((run / "checkpoint").iterdir()))
    check(files == 1 + len(ours["replay"]["files"]) and not half_written(run), "files were left behind")
    logged = [json.loads(line)["step"] for line in (run / "metrics.jsonl").read_text().splitlines()]
    check(logged == sorted(logged), "the log goes backwards")
    return steps


def kill(folder: Path) -> str:
    run, saved, writing = folder / "run", 0, 0
    for count in range(args.times):
        process = start(run)
        if count % 4 == 2:
            goes_past(run, saved, process)
        # The first kill comes as the folder is being made, and then every other one as a file is being written.
        time.sleep(rng.uniform(0, 0.6) * (count > 0))
        if count % 2 == 0:
            until(lambda: half_written(run), process)
        process.kill()
        ends(process, -signal.SIGKILL)
        check(step(run) >= saved, "the checkpoint went backwards")
        saved, writing = step(run), writing + half_written(run)
    steps = compare(run, folder)
    return f"{args.times} kills, {writing} of them in a write; bit for bit the unbroken run at step {steps}"


def disk(folder: Path) -> str:
    if not args.mount:
        options = [f"--piqt={shlex.join(args.piqt)}", f"--times={args.times}", f"--seed={args.seed}"]
        inside = ["unshare", "--map-root-user", "--mount", sys.executable, __file__, "disk", "--mount", *options]
        return subprocess.check_output(inside, text=True).removeprefix("disk: ").strip()
    small = folder / "small"
    small.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_MB}m", "none", small], check=True)
    try:
        run, ballast = small / "run", small / "ballast"
        for count in range(few):
            process, saved = start(run), step(run)
            # The first time, the disk is full before the first checkpoint.
            if count > 0:
                goes_past(run, saved, process)
                time.sleep(rng.uniform(0, 0.2))
            with ballast.open("wb", buffering=0) as file:
                while process.poll() is None:
                    room = shutil.disk_usage(small).free - rng.randrange(1 << 16)
                    try:
                        file.write(bytes(max(0, room)))
                    except OSError:
                        pass
                    time.sleep(0.01)
            ends(process, 2, "No space left")
            check(step(run) >= saved, "the checkpoint went backwards")
            ballast.unlink()
        return f"{few} full disks; bit for bit the unbroken run at step {compare(run, folder)}"
    finally:
        subprocess.run(["umount", small], check=True)


def race(folder: Path) -> str:
    for count in range(few):
        run = folder / str(count // 2)
        pair, saved = [start(run), start(run)], step(run)
        while all(process.poll() is None for process in pair):
            time.sleep(0.01)
        winner, loser = sorted(pair, key=lambda process: process.poll() is not None)
        ends(loser, 2, "error: ")
        goes_past(run, saved, winner)
        winner.terminate()
        ends(winner, 0)
    return f"{few} pairs of processes, one of each refused; bit for bit the unbroken run at step {compare(run, folder)}"


def gpu(folder: Path) -> str:
    run, library, driver, lose = (folder / name for name in ["run", "lost.so", "lost.json", "lose"])
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("lost_gpu.c")], check=True)
    about = {"library_path": str(library), "api_version": "1.3.0"}
    driver.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": about}))
    process = start(run, "--device=gpu", VK_ICD_FILENAMES=str(driver), PIQT_LOSE_GPU=str(lose))
    goes_past(run, 0, process)
    time.sleep(rng.uniform(0, 0.5))
    lose.touch()
    ends(process, 2, "the GPU stopped working", f"--resume {run}")
    saved = step(run)
    ends(start(run, f"--steps={saved + 25}"), 0)
    check(step(run) == saved + 25, "it did not go on")
    return f"lost after step {saved}, and resumed on the CPU"


def memory(folder: Path) -> str:
    """The default run, whose replay is full after a quarter of an hour."""
    command = [*args.piqt, "train", f"--minutes={args.minutes}", f"--out={folder / 'run'}"]
    process, sizes = subprocess.Popen(command, stdout=subprocess.DEVNULL), []
    for _ in range(1, 120):
        time.sleep(args.minutes / 2)
        sizes.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20)
    check(process.wait() == 0, "training failed")
    peaks = [max(sizes[start : start + 30]) for start in range(0, 120, 30)]
    check(peaks[3] <= 1.03 * peaks[1], f"memory grew: {peaks} MB")
    return f"{step(folder / 'run')} steps, and the peaks of each quarter are {peaks} MB"


for name in args.faults:
    with tempfile.TemporaryDirectory() as scratch:
        fault = {"kill": kill, "disk": disk, "race": race, "gpu": gpu, "memory": memory}[name]
        print(f"{name}: {fault(Path(scratch))}", flush=True)
