"""`piqt train` as a function."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_Path = str | os.PathLike[str]


class TrainingError(RuntimeError):
    """The run was refused, or stopped early. The message is the command's."""


def plain(value: Any) -> Any:
    """NumPy's values and paths as JSON takes them."""
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if value is None:
        raise ValueError("a setting cannot be None; leave it out")
    return json.dumps(value, ensure_ascii=False, default=plain)


def train(
    experiment: _Path | None = None,
    *,
    gym: str | None = None,
    explorer: str | None = None,
    dataset: _Path | None = None,
    demonstrations: bool = False,
    preset: str | None = None,
    config: _Path | None = None,
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    init: _Path | None = None,
    device: str | None = None,
    devices: int | None = None,
    threads: int | None = None,
    encoder: _Path | None = None,
    out: _Path | None = None,
    resume: _Path | None = None,
) -> Path:
    """Runs `piqt train` with these flags, and returns the run's folder.

    `settings` maps keys such as `"ceb.weight"` to values. The run has a process of its own, so `gym` and
    `explorer` must name modules that can be imported. An interrupt saves the run before it is raised.
    """
    flags = {name: value for name, value in locals().items() if name not in ("demonstrations", "settings")}
    command = [sys.executable, "-m", "piqt", "train", *(["--demonstrations"] if demonstrations else [])]
    command += [f"--{name}={value}" for name, value in flags.items() if value is not None]
    command += [f"--set={key}={_toml(value)}" for key, value in (settings or {}).items()]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    run, error = None, ""
    # In a session of its own it gets one interrupt, from here, whether that came from a terminal or a notebook.
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        assert process.stdout
        try:
            for line in process.stdout:
                sys.stderr.write(line)
                if run is None and line.startswith("run: "):
                    run = Path(line[len("run: ") : -1])
                error = line if line.startswith("error: ") else error and error + line
        except KeyboardInterrupt:
            if os.name == "posix":
                process.send_signal(signal.SIGINT)
            sys.stderr.write(process.stdout.read())
            raise
    if process.returncode or run is None:
        raise TrainingError(error.removeprefix("error: ").strip() or f"piqt ended with code {process.returncode}")
    return run
