"""Trains with each role and two shards in a network namespace of its own, and with --faults breaks each in turn.

It needs root, iproute2 and redis-server. Arguments that it does not know go to the learner.
"""

import argparse
import json
import os
import secrets
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

HOSTS = ["shard-a", "shard-b", "learner", "collector", "updater", "watcher"]
# Further than the learner can get on the episodes and labels that it has.
PROGRESS = 400
PARTITION_SECONDS = 30


def namespace(host: str) -> str:
    return f"piqt-{os.getpid()}-{host}"


def address(host: str) -> str:
    return f"10.77.0.{HOSTS.index(host) + 1}"


def ip(host: str, words: str) -> None:
    subprocess.run(["ip", "-n", namespace(host), *words.split()], check=True)


class Cluster:
    def __init__(self, piqt: str, folder: Path) -> None:
        self.piqt, self.folder, self.password = piqt, folder, secrets.token_hex()
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        servers = ",".join(f"redis://{address(host)}" for host in HOSTS[:2])
        self.environment = {**os.environ, "PIQT_REDIS": servers, "PIQT_REDIS_PASSWORD": self.password}

    def wire(self) -> None:
        """Every host on one bridge, which reaches nothing else."""
        for host in ["switch", *HOSTS]:
            subprocess.run(["ip", "netns", "add", namespace(host)], check=True)
        ip("switch", "link add name wires up type bridge")
        for host in HOSTS:
            ip("switch", f"link add name {host} type veth peer name eth0 netns {namespace(host)}")
            ip("switch", f"link set dev {host} master wires up")
            ip(host, f"address add {address(host)}/24 dev eth0")
            ip(host, "link set dev eth0 up")

    def start(self, host: str, *flags: str) -> None:
        command = [self.piqt, "cluster", host, "--threads", "1", "--device", "cpu", *flags]
        if host.startswith("shard"):
            command = ["redis-server", "--bind", address(host), "--save", "", "--requirepass", self.password]
        with (self.folder / f"{host}.log").open("ab") as log:
            inside = ["ip", "netns", "exec", namespace(host), *command]
            self.processes[host] = subprocess.Popen(inside, env=self.environment, stdout=log, stderr=log)

    def kill(self, host: str) -> None:
        self.processes[host].kill()
        self.processes[host].wait()

    def status(self) -> Any:
        command = ["ip", "netns", "exec", namespace("watcher"), self.piqt, "cluster", "status", "--json"]
        return json.loads(subprocess.run(command, env=self.environment, capture_output=True).stdout or "{}")

    def step(self) -> int | None:
        return (self.status().get("learner") or {}).get("step")

    def goes_on(self, after: str) -> None:
        since = time.monotonic()
        until(lambda: self.step() is not None, after)
        start = self.step() or 0
        until(lambda: (self.step() or 0) > start, after)
        moved = time.monotonic() - since
        until(lambda: (self.step() or 0) > start + PROGRESS, after)
        print(f"after {after}: learning again within {moved:.0f} s, from step {start}", flush=True)

    def close(self) -> None:
        for host in self.processes:
            self.kill(host)
        for host in ["switch", *HOSTS]:
            subprocess.run(["ip", "netns", "delete", namespace(host)], check=False)


def until(is_so: Callable[[], bool], after: str) -> None:
    since = time.monotonic()
    while not is_so():
        if time.monotonic() - since > 180:
            raise SystemExit(f"it hung after {after}")
        time.sleep(0.5)


def break_everything(cluster: Cluster, resume: list[str]) -> None:
    for host in ["collector", "updater"]:
        cluster.kill(host)
        until(lambda: cluster.status().get("bottleneck") == f"{host}s", f"losing the {host}")  # noqa: B023
        cluster.start(host)
        cluster.goes_on(f"a new {host}")
    cluster.kill("shard-a")
    cluster.goes_on("losing a shard")
    cluster.start("shard-a")
    until(lambda: cluster.status()["servers"][0].get("episodes", 0) > 0, "the shard's return")
    cluster.kill("learner")
    until(lambda: "is gone" in (cluster.folder / "collector.log").read_text(), "losing the learner")
    cluster.start("learner", *resume)
    cluster.goes_on("resuming the learner")
    # The links stay up and packets vanish, as when a switch fails.
    for host in HOSTS:
        ip("switch", f"link set dev {host} nomaster")
    time.sleep(PARTITION_SECONDS)
    for host in HOSTS:
        ip("switch", f"link set dev {host} master wires")
    cluster.goes_on(f"a partition of {PARTITION_SECONDS} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--piqt", default="target/release/piqt")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the run and each role's log")
    parser.add_argument("--steps", required=True)
    parser.add_argument("--faults", action="store_true")
    args, flags = parser.parse_known_args()
    args.out.mkdir()
    cluster, run = Cluster(args.piqt, args.out), str(args.out / "run")
    try:
        cluster.wire()
        for host in ["shard-a", "shard-b", "collector", "updater"]:
            cluster.start(host)
        time.sleep(1)
        cluster.start("learner", "--out", run, "--steps", args.steps, *flags)
        cluster.goes_on("the start")
        if args.faults:
            break_everything(cluster, ["--resume", run, "--steps", args.steps])
        if cluster.processes["learner"].wait() or any(cluster.processes[host].wait(30) for host in HOSTS[3:5]):
            raise SystemExit(f"a role failed; see {args.out}")
    finally:
        cluster.close()
    print(*(args.out / "learner.log").read_text().splitlines()[-5:], sep="\n")


if __name__ == "__main__":
    main()
