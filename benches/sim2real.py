"""Measures what each way across the gap between looks wins back, and prints the table of docs/sim2real.md.

python benches/sim2real.py --out runs/gap    # it skips whatever is done
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

METHODS = {"QT-Opt": ["--set=ceb.weight=0"], "PI-QT-Opt": []}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--experiment", default="six-objects")
parser.add_argument("--seeds", nargs="+", default=["101", "102"])
parser.add_argument("--steps", default="8000", help="of each policy")
parser.add_argument("--gan-steps", default="6000")
parser.add_argument("--piqt", default="target/release/piqt")
args = parser.parse_args()
world = f"--experiment={args.experiment}"


def piqt(*words: object) -> str:
    return subprocess.check_output([args.piqt, *map(str, words)], text=True)


def trained(name: str, command: list[str], settings: list[str], steps: str) -> Path:
    """A folder in which that command has reached `steps`."""
    folder: Path = args.out / name
    if not (done := folder / "done").exists():
        start = [f"--resume={folder}"] if folder.exists() else [world, f"--out={folder}", *settings]
        done.write_text(piqt(*command, *start, f"--steps={steps}"))
    return folder


def success(run: Path, look: str) -> float:
    if not (result := run / f"{look}.json").exists():
        result.write_text(piqt("eval", run, f"--look={look}", "--json"))
    return 100 * float(json.loads(result.read_text())["success"])


def cell(rates: list[float]) -> str:
    return f"{statistics.mean(rates):.1f}%" + (f" ({min(rates):.0f} to {max(rates):.0f})" if len(rates) > 1 else "")


if not (photos := args.out / "photos").exists():
    piqt("sim2real", "photos", world, "--out", photos)
ways: dict[str, tuple[list[str], Any]] = {"plain": ([], None), "randomised": (["--set=env.look=random"], None)}
for name, settings in {"CycleGAN": ["--set=detector.weight=0"], "RetinaGAN": []}.items():
    folder = trained(name, ["sim2real", "train", "--json"], [f"--real={photos}", *settings], args.gan_steps)
    ways[name] = [f"--set=sim2real.generator={folder}"], json.loads((folder / "done").read_text())

rows = {name: [name] for name in ways}
for method, own in METHODS.items():
    for name, (settings, _) in ways.items():
        quick = ["--set=run.eval_steps=0", "--set=run.final_eval_episodes=1", *own, *settings]
        runs = [trained(f"{method}-{name}-{s}", ["train"], [f"--seed={s}", *quick], args.steps) for s in args.seeds]
        rates = [success(run, "shifted") for run in runs]
        if name == "plain":
            unshifted = [success(run, "plain") for run in runs]
            ceiling, floor = statistics.mean(unshifted), statistics.mean(rates)
            print(f"{method}, trained and evaluated in the plain look: {cell(unshifted)}")
        rows[name] += [cell(rates), f"{(statistics.mean(rates) - floor) / (ceiling - floor):.0%}"]

print("\n| training | " + " | ".join(f"{method} | won back" for method in METHODS) + " |")
for row in rows.values():
    print("| " + " | ".join(row) + " |")
for name, (_, report) in ways.items():
    if report:
        print(f"{name}: {report['seconds']:.0f} s of training, and objects move by {report['displacement']:.2f} pixels")
