"""Gives the command each kind of file as people save it, damaged, from a newer piqt and far too large.

python benches/inputs.py

A file that was only saved another way must give the clean one's result. Any other must give a result, or exit
code 2 and a message, soon and in little memory. All of it happens in a folder with spaces and accents in its name.
It needs Linux.
"""

import argparse
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
SECONDS, MEGABYTES = 30, 1024
TEXT = (".toml", ".urdf", ".obj", ".json", ".jsonl")
SMALL = "--preset debug --device cpu --set run.final_eval_episodes=1 --set collect.scripted_episodes=4"
PLAY = "eval --policy scripted --experiment example/workshop.toml --episodes 1 --json"
LOCATE = "a --threshold 0 --json --detector owl"
# A command, and the files that it reads. A dataset is converted, so that all of it is read.
CASES = {
    "train --config settings.toml --steps 0 --out out": ["settings.toml"],
    PLAY: ["example/workshop.toml", "example/arm.urdf", "example/wedge.obj"],
    "study study.toml --dry-run": ["study.toml"],
    f"locate owl/picture.png {LOCATE}": ["owl/picture.png", "owl/config.json", "owl/model.safetensors"],
    f"locate owl/photo.jpg {LOCATE}": ["owl/photo.jpg", "owl/vocab.json"],
    "eval run --episodes 1 --json": ["run/policy.safetensors"],
    "eval --policy random --episodes 1 --json --set sim2real.generator=gan": ["gan/generator.safetensors"],
    "train --resume run --steps 6 --device cpu": ["run/config.toml", "run/interface.json", "run/checkpoint/*"],
    "report run --out out.html": ["run/metrics.jsonl", "run/results.json", "run/exhibits.json"],
    "dataset convert own --out out": ["own/*"],
    "dataset convert minari --out out": ["minari/data/*"],
    "dataset convert arrow --out out": ["arrow/data/*.json", "arrow/data/0/*"],
    "dataset convert lerobot-2.1 --out out": ["lerobot-2.1/meta/info.json", "lerobot-2.1/meta/tasks.jsonl"],
    "dataset convert lerobot-3.0 --out out": ["lerobot-3.0/**/*.parquet", "lerobot-3.0/meta/info.json"],
}
STUDY = 'version = 1\nseeds = [1]\nsteps = [10]\n[[grid]]\nname = "one"\narms = [{ name = "a", set.ceb.beta = 0 }]\n'

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--piqt", type=shlex.split, default=[str(Path("target/release/piqt").absolute())])
parser.add_argument("--times", type=int, default=60, help="damaged forms of each file")
parser.add_argument("--only", default="", help="only the files whose paths hold this")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()


def run(words: str, folder: Path) -> tuple[int, str, str, float, int]:
    """The exit code, both outputs, the seconds and the peak megabytes."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        since = time.monotonic()
        process = subprocess.Popen([*args.piqt, *words.split()], cwd=folder, stdout=out, stderr=err)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            if time.monotonic() - since > SECONDS or pages * os.sysconf("SC_PAGE_SIZE") >> 20 > MEGABYTES:
                os.kill(process.pid, signal.SIGKILL)
            time.sleep(0.002)
        _, status, usage = ended
        process.returncode = os.waitstatus_to_exitcode(status)
        printed, said = (os.pread(file.fileno(), 1 << 20, 0).decode(errors="replace") for file in (out, err))
        return process.returncode, printed, said, time.monotonic() - since, usage.ru_maxrss >> 10


def prepare(folder: Path) -> None:
    shutil.copytree(ROOT / "docs/example", folder / "example")
    for name in ["owl", "lerobot-2.1", "lerobot-3.0"]:
        shutil.copytree(ROOT / "tests/data" / name, folder / name)
    (folder / "owl/on its side.jpg").rename(folder / "owl/photo.jpg")
    (folder / "study.toml").write_text(STUDY)
    record = "dataset record --episodes 2 --set env.image=[16,16]"
    for words in [
        f"train {SMALL} --steps 5 --out run",
        f"{record} --out own",
        f"{record} --out minari --format minari",
        f"{record} --out arrow --format minari-arrow",
        "sim2real photos --count 8 --out photos",
        "sim2real train --real photos --steps 1 --set detector.weight=0 --device cpu --out gan",
    ]:
        subprocess.run([*args.piqt, *words.split()], cwd=folder, check=True, capture_output=True)
    shutil.copy(folder / "run/config.toml", folder / "settings.toml")


def forms(name: str, clean: bytes, rng: random.Random) -> Iterator[tuple[str, bytes | None]]:
    """Each kind with the file's new bytes. `None` stands for 100 GB."""
    if name.endswith(TEXT):
        yield "saved", b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n")
    newer = re.sub(rb'(^version = |"version": ?"?|piqt-eps)[1\x01]', lambda found: found[1] + b"9", clean, count=1)
    if newer != clean:
        yield "newer", newer
    yield "large", None
    numbers = list(re.finditer(rb"\d+(\.\d+)?", clean))
    for count in range(args.times):
        data, at = bytearray(clean), rng.randrange(len(clean))
        if count % 3 == 0:
            del data[at:]
        elif count % 3 == 1 and numbers and name.endswith(TEXT):
            found = rng.choice(numbers)
            data[found.start() : found.end()] = rng.choice([b"0", b"-1", b"7", b"1e30", b"nan", b"4000000000"])
        else:
            # Headers are at the ends of a file.
            data[rng.choice([at, at % 2000, -1 - at % 2000])] ^= rng.randrange(1, 256)
        yield "cut" if count % 3 == 0 else "changed", bytes(data)


def attempt(words: str, file: Path, data: bytes | None, clean: Path) -> tuple[int, str, str, float, int]:
    """Runs the command on a copy of what it names, with `file` replaced."""
    desk = clean.with_name("d é j à")
    shutil.rmtree(desk, ignore_errors=True)
    top = clean / file.parts[0]
    shutil.copytree(top, desk / top.name) if top.is_dir() else desk.mkdir()
    if data is None:
        (desk / file).touch()
        os.truncate(desk / file, 100 << 30)
    else:
        (desk / file).write_bytes(data)
    return run(words, desk)


def main(clean: Path) -> None:
    prepare(clean)
    tried, refused, failures, slowest, largest = Counter[str](), Counter[str](), 0, 0.0, 0
    for words, patterns in CASES.items():
        files = sorted(path.relative_to(clean) for pattern in patterns for path in clean.glob(pattern))
        if not files:
            raise SystemExit(f"there is no file like {patterns}")
        for file in (file for file in files if args.only in str(file)):
            original = (clean / file).read_bytes()
            expected = attempt(words, file, original, clean)
            if expected[0] != 0:
                raise SystemExit(f"`{words}` fails on clean files: {expected[2]}")
            for index, (kind, data) in enumerate(forms(file.name, original, random.Random(f"{args.seed}{file}"))):
                code, printed, said, seconds, megabytes = attempt(words, file, data, clean)
                told = code == 2 and "error: " in said
                sound = {"saved": (code, printed) == expected[:2], "newer": told and "version" in said}
                if not sound.get(kind, code == 0 or told) or "panicked" in said or megabytes > MEGABYTES:
                    failures += 1
                    print(f"FAILED {file}, form {index} ({kind}): code {code}, {megabytes} MB: {said[-400:]}")
                tried[kind] += 1
                refused[kind] += told
                slowest, largest = max(slowest, seconds), max(largest, megabytes)
    print("| form | tried | refused |\n|---|---|---|")
    print(*(f"| {kind} | {count} | {refused[kind]} |" for kind, count in tried.items()), sep="\n")
    print(f"The slowest took {slowest:.1f} s, and the largest {largest} MB.")
    if failures:
        raise SystemExit(f"{failures} failed")


with tempfile.TemporaryDirectory() as scratch:
    (home := Path(scratch) / "clean").mkdir()
    main(home)
