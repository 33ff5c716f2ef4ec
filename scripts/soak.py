"""A bounded soak of two replicas and one Redis, all started here on loopback.

    python -m scripts.soak [--seconds 80]

Readers and writers run while Redis is killed and frozen, a replica is killed, and the model is
retrained or rolled back ten times. It exits with 1 if an acknowledged event was lost, a read failed
on a live replica, a hidden item or deleted user showed, or memory grew.
"""

import argparse
import os
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

import httpx

from tests.support.redis import RedisServer
from tests.support.server import Server, eventually
from tests.support.shop import ITEMS, USERS, history, make_shop, ok
from whyrec.live.records import user_hash
from whyrec.storage.versions import current_version, switch_to
from whyrec.training.live import read_live

N_SWITCHES = 10
MAX_GROWTH_MIB = 10
HIDDEN, DELETED = ITEMS[0], USERS[0]


@dataclass
class Soak:
    artifacts: Path
    redis: RedisServer
    replicas: list[Server]
    is_running: bool = True
    killed: dict[Server, list[float]] = field(default_factory=dict)
    acknowledged: set[tuple[str, str]] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    read_seconds: list[float] = field(default_factory=list)

    def call(
        self, http: httpx.Client, method: str, path: str, body: object = None
    ) -> httpx.Response | None:
        """None if the replica was killed. Any other failure to answer is a fault."""
        replica, started = random.choice(self.replicas), time.monotonic()
        try:
            return http.request(method, replica.url + path, json=body)
        except httpx.TransportError as error:
            since, until = self.killed.get(replica, (0, 0))
            if not (since <= time.monotonic() and started <= until):
                self.faults.append(f"{method} {path}: {error!r}")
            time.sleep(0.01)
            return None

    def read(self, http: httpx.Client) -> None:
        user = random.choice([random.choice(USERS), f"live{random.randrange(300)}"])
        paths = f"/recommend/{user}", f"/recommend/{user}?k=30", f"/explain/{user}/9"
        if (
            response := self.call(http, "GET", random.choice(paths).replace("a/b", "a%2Fb"))
        ) is None:
            return
        self.read_seconds.append(response.elapsed.total_seconds())
        answer = response.json()
        if response.status_code != 200:
            self.faults.append(f"{response.url}: {response.status_code} {answer}")
        elif f'"Film {HIDDEN}"' in response.text:
            self.faults.append(f"{response.url} shows the hidden item")
        elif user == DELETED and (answer.get("because") or answer.get("source") == "personal"):
            self.faults.append(f"{response.url} uses the deleted user's history")
        else:
            self.counts["degraded reads" if answer["degraded"] else "full reads"] += 1

    def write(self, http: httpx.Client) -> None:
        user, item = f"live{random.randrange(300)}", random.choice(ITEMS)
        event = {"user": user, "item": item, "type": "like"}
        if (response := self.call(http, "POST", "/feedback", event)) is None:
            return
        self.counts[f"writes answered {response.status_code}"] += 1
        if response.status_code == 200:
            self.acknowledged.add((user, item))
        elif response.status_code != 503:
            self.faults.append(f"POST /feedback: {response.status_code}")
        time.sleep(0.01)

    def keep(self, action: Callable[[httpx.Client], None]) -> None:
        with httpx.Client(trust_env=False, timeout=10) as http:
            while self.is_running:
                action(http)

    def kill_redis(self) -> None:
        self.redis.kill()
        time.sleep(1.5)
        self.redis.start()

    def freeze_redis(self) -> None:
        self.redis.freeze()
        time.sleep(1.5)
        self.redis.thaw()

    def kill_replica(self) -> None:
        replica = self.replicas[1]
        outage = self.killed[replica] = [time.monotonic(), float("inf")]
        replica.kill()
        replica.start()
        outage[1] = time.monotonic()

    def retrain(self, seed: int) -> str:
        rows, position = read_live(self.artifacts)
        live = [(event.user, event.item, "like", event.time) for event in rows.events]
        deleted = [user for user in USERS if user_hash(user) in rows.deletions]
        return str(make_shop(self.artifacts, seed, live, deleted, live=position).version)

    def serve(self, version: str) -> None:
        switch_to(self.artifacts, version)
        eventually(
            lambda: all(ok(r.http.get("/model"))["version"] == version for r in self.replicas)
        )

    def disturb(self, seconds: float) -> list[float]:
        """The first replica's resident MiB after each switch. It is never restarted."""
        versions, memory = [current_version(self.artifacts)], []
        upsets = self.kill_redis, self.freeze_redis, self.kill_replica
        for step in range(N_SWITCHES):
            end = time.monotonic() + seconds / N_SWITCHES
            versions.append(versions[step // 2] if step % 3 == 2 else self.retrain(step + 1))
            self.serve(versions[-1])
            upsets[step % len(upsets)]()
            time.sleep(max(end - time.monotonic(), 1))
            memory.append(resident_mib(self.replicas[0].process.pid))
        return memory

    def count_lost(self) -> int:
        users = {user for user, _ in self.acknowledged}
        lost = 0
        for replica in self.replicas:
            kept = {(user, item) for user in users for item in history(replica.http, user)}
            lost += len(self.acknowledged - kept)
        return lost


def resident_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def run(soak: Soak, seconds: float) -> bool:
    first_version = current_version(soak.artifacts)
    ok(soak.replicas[0].http.put(f"/items/{HIDDEN}", json={"hidden": True}))
    ok(soak.replicas[0].http.delete(f"/users/{DELETED}"))
    time.sleep(1)
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(soak.keep, action) for action in [soak.read] * 4 + [soak.write] * 2]
        try:
            memory = soak.disturb(seconds)
        finally:
            soak.is_running = False
    for client in clients:
        client.result()
    lost = soak.count_lost()
    soak.serve(first_version)
    lost += soak.count_lost()
    soak.serve(soak.retrain(0))
    eventually(lambda: not soak.redis.client.keys("*:events"))
    lost += soak.count_lost()

    cuts, growth = quantiles(soak.read_seconds, n=100), memory[-1] - memory[2]
    print(*(f"{name}: {count:,}" for name, count in sorted(soak.counts.items())), sep="\n")
    median, slow, worst = (1e3 * cut for cut in (cuts[49], cuts[98], max(soak.read_seconds)))
    print(f"read ms: median {median:.0f}, 99% {slow:.0f}, worst {worst:.0f}")
    print("resident MiB after each switch:", *(f"{mib:.1f}" for mib in memory))
    print(f"acknowledged events lost: {lost} of {len(soak.acknowledged):,}")
    print(f"faults: {len(soak.faults)}", *soak.faults[:10], sep="\n")
    return not lost and not soak.faults and growth < MAX_GROWTH_MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=80)
    seconds = parser.parse_args().seconds
    with TemporaryDirectory() as folder, RedisServer(folder) as redis:
        artifacts = Path(folder) / "artifacts"
        make_shop(artifacts)
        os.environ["WHYREC_REDIS_URL"] = redis.url
        env = {"WHYREC_REDIS_URL": redis.url}
        with Server(artifacts, env=env) as first, Server(artifacts, env=env) as second:
            has_passed = run(Soak(artifacts, redis, [first, second]), seconds)
    print("passed" if has_passed else "FAILED")
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
