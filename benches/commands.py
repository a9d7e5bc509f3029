"""Times each command and Python call on a usual input, and on one ten times as large.

python benches/commands.py    # with the piqt package installed, for the Python calls

It needs ffmpeg and redis-server, and fetches the sentence encoder and the detector before it times anything.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

QUICK = "--device cpu --set run.final_eval_episodes=1"
PLAY = """env, policy = piqt.Env("saycan-297"), piqt.Policy.load("run")
for seed in range({n}):
    observation, done = env.reset(seed=seed)[0], False
    policy.reset()
    while not done:
        observation, _, *ends, _ = env.step(policy.act(observation))
        done = any(ends)"""
STEP_MANY = """envs = gymnasium.make_vec("piqt/Saycan297-v0", num_envs={n})
envs.reset(seed=0)
for _ in range(100):
    envs.step(envs.scripted_actions())"""
# What is timed, what `{n}` counts, and its usual value. Later ones read what earlier ones wrote.
CASES = [
    ("--version", "", 0),
    ("tasks", "", 0),
    (f"train {QUICK} --steps 1 --set collect.scripted_episodes={{n}} --out run{{n}}", "episodes", 300),
    ("train --resume run{n} --steps 2 --device cpu", "episodes in the replay", 300),
    ("eval run --episodes {n}", "episodes", 70),
    ("watch run --episodes {n} --out clip.gif", "episodes", 6),
    ("report logged{n} --episodes 0", "log lines", 12_000),
    ("export run --onnx run.onnx", "", 0),
    ("probe run", "", 0),
    ("dataset record --episodes {n} --out own{n}", "episodes", 300),
    ("dataset convert own{n} --format minari --out minari{n}", "episodes", 300),
    ("dataset convert own{n} --format lerobot --out lerobot{n}", "episodes", 300),
    ("dataset info minari{n}", "episodes", 300),
    (f"train {QUICK} --steps 1 --dataset own{{n}} --out a{{n}}", "episodes", 300),
    (f"train {QUICK} --steps 1 --dataset minari{{n}} --out b{{n}}", "episodes", 300),
    (f"train {QUICK} --steps 1 --dataset lerobot{{n}} --out c{{n}}", "episodes", 300),
    ("sim2real photos --count {n} --out photos{n}", "photos", 300),
    ("sim2real train --real photos{n} --steps 0 --out gan{n}", "photos", 300),
    ("locate photos300/00000.png {words}", "phrases", 4),
    ("embed {words}", "sentences", 30),
    ("read 'put the soda next to the fruit'", "", 0),
    ("serve run --port 0", "", 0),
    (f"cluster up {QUICK} --steps 1 --set collect.scripted_episodes={{n}} --out d{{n}}", "episodes", 300),
    ("study paper --dry-run", "", 0),
    ("doctor --device cpu", "", 0),
    ("import piqt", "", 0),
    ("Env.step, Policy.act", "episodes", 70),
    ("VectorEnv.step, 100 times", "copies", 16),
]
SCRIPTS = {"import piqt": "", "Env.step, Policy.act": PLAY, "VectorEnv.step, 100 times": STEP_MANY}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--piqt", type=Path, default="target/release/piqt")
args = parser.parse_args()


def seconds(case: str, folder: Path, n: int = 0) -> float:
    """Until the command ends, or a server listens."""
    if case in SCRIPTS:
        command = [sys.executable, "-c", f"import gymnasium, piqt\n{SCRIPTS[case].format(n=n)}"]
    else:
        words = shlex.join(f"a box with {count} apples" for count in range(n))
        command = [str(args.piqt.absolute()), *shlex.split(case.format(n=n, words=words))]
    since = time.monotonic()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        if case.startswith("serve") and process.stdout and process.stdout.readline():
            process.kill()
            return time.monotonic() - since
        said = process.communicate()[1]
    if process.returncode:
        raise SystemExit(f"`{case}` failed: {said}")
    return time.monotonic() - since


def with_log(folder: Path, lines: int) -> None:
    """A copy of the run whose log is as long as that of a far longer one. A week has 120,000 lines."""
    run = shutil.copytree(folder / "run", folder / f"logged{lines}")
    line = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    counted = ({**line, "step": 100 * index, "seconds": 5.0 * index, "q": index % 7 / 7} for index in range(lines))
    (run / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in counted))


with tempfile.TemporaryDirectory() as scratch:
    desk = Path(scratch)
    seconds(f"train {QUICK} --steps 50 --set collect.scripted_episodes=100 --out run", desk)
    for fetch in ["sim2real photos --count 1 --out one", "locate one/00000.png apple", "embed mug"]:
        seconds(fetch, desk)
    for lines in [12_000, 120_000]:
        with_log(desk, lines)
    print("| command | N | seconds | at 10 N |\n|---|---|---|---|")
    for case, unit, usual in CASES:
        times = [f"{seconds(case, desk, n):.2f}" for n in ([usual, 10 * usual] if usual else [0])]
        name = case.replace(f" {QUICK}", "").format(n="N", words="WORDS…")
        print(f"| `{name}` | {f'{usual:,} {unit}' if usual else ''} | {' | '.join([*times, ''][:2])} |", flush=True)
