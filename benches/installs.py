"""Installs the last commit in each way that users do, and trains with it from an empty folder.

python benches/installs.py git crates wheel cpu

Each way builds from a copy, which is removed before the training. Dependencies are built in $CARGO_TARGET_DIR, or else
in `target`, so they are shared. With --check, the copies are only type-checked, as CPU-only builds.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1].absolute()
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).absolute()
UNPUBLISHED = ["piqt-python", "piqt-tests", "xtask"]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("ways", nargs="+", choices=["git", "crates", "wheel", "cpu"])
parser.add_argument("--check", action="store_true", help="the short form, for git and crates")
args = parser.parse_args()


def run(*command: object, folder: Path, **environment: str) -> None:
    environment = {**os.environ, "CARGO_TARGET_DIR": str(TARGET), **environment}
    subprocess.run([str(word) for word in command], cwd=folder, env=environment, check=True)


def install(source: Path, prefix: Path, *flags: object) -> None:
    if args.check:
        run("cargo", "check", "--quiet", "--release", "--package=piqt-cli", "--no-default-features", folder=source)
    else:
        run("cargo", "install", "--quiet", "--root", prefix, *flags, folder=source)


def unpack_crates(clone: Path, folder: Path) -> Path:
    """The packages alone, in a workspace that stands in for the registry."""
    excluded = [f"--exclude={name}" for name in UNPUBLISHED]
    built = folder / "packages"
    run("cargo", "package", "--quiet", "--workspace", "--no-verify", *excluded, "--target-dir", built, folder=clone)
    unpacked = folder / "unpacked"
    for crate in built.glob("package/*.crate"):
        with tarfile.open(crate) as archive:
            archive.extractall(unpacked)
    names = {path.name.rsplit("-", 1)[0]: path.name for path in unpacked.iterdir()}
    patches = "".join(f'{name} = {{ path = "{path}" }}\n' for name, path in names.items())
    # With the same versions and profile, the dependencies need not be built again.
    profile = re.split(r"(?m)^(?=\[profile)", (clone / "Cargo.toml").read_text(), maxsplit=1)[1]
    members = f'[workspace]\nresolver = "3"\nmembers = {list(names.values())}\n'
    (unpacked / "Cargo.toml").write_text(f"{members}[patch.crates-io]\n{patches}{profile}")
    shutil.copy(clone / "Cargo.lock", unpacked)
    run("cargo", "update", "--quiet", "--workspace", folder=unpacked)
    return unpacked / names["piqt-cli"]


def build(way: str, sources: Path, prefix: Path) -> None:
    clone = sources / "clone"
    run("git", "clone", "--quiet", ROOT, clone, folder=ROOT)
    if way == "crates":
        package = unpack_crates(clone, sources)
        shutil.rmtree(clone)
        install(package, prefix, "--locked", "--path", package)
    elif way == "wheel":
        run(sys.executable, "-m", "maturin", "build", "--release", "--locked", "--out", sources, folder=clone)
        run(sys.executable, "-m", "venv", prefix, folder=clone)
        run(prefix / "bin/pip", "install", "--quiet", *sources.glob("*.whl"), folder=clone)
    else:
        features = ["--no-default-features"] * (way == "cpu")
        if not args.check:
            # Cargo would take the crates that this folder built for those of the repository.
            run("cargo", "clean", "--quiet", "--release", "--workspace", folder=clone)
        install(clone, prefix, "--locked", "--git", clone.as_uri(), "piqt-cli", *features)


# Cargo would later take the clone's crates for this folder's own.
if not args.check and subprocess.run(["git", "diff", "--quiet", "HEAD"], cwd=ROOT).returncode:
    raise SystemExit("commit your changes first")
for way in args.ways:
    with tempfile.TemporaryDirectory() as scratch:
        since, (sources, prefix, desk) = time.monotonic(), (Path(scratch) / name for name in ["sources", "to", "desk"])
        build(way, sources, prefix)
        seconds = time.monotonic() - since
        shutil.rmtree(sources)
        if not args.check:
            desk.mkdir()
            quick = ["--set=collect.scripted_episodes=100", "--set=run.final_eval_episodes=10"]
            run(prefix / "bin/piqt", "train", "--steps=50", *quick, folder=desk)
            run(prefix / "bin/piqt", "eval", "runs/saycan-297-1", "--episodes=10", folder=desk)
        print(f"{way}: {'checked' if args.check else 'installed'} in {seconds:.0f} s", flush=True)
