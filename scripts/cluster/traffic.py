"""Reads and writes through the Service until a file appears, then checks that nothing was lost.

    traffic.py ADDRESS LEDGER STOP_FILE

No such request is retried. The ledger keeps what earlier calls had acknowledged, checked too.
"""

import json
import os
import sys
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

HEADERS = {"X-API-Key": os.environ["API_KEY"], "Content-Type": "application/json"}
address, ledger, stop = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])


def call(connection: HTTPConnection, path: str, body: Any = None) -> tuple[int | str, Any]:
    try:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), HEADERS)
        response = connection.getresponse()
        return response.status, json.load(response)
    except (OSError, HTTPException) as error:
        connection.close()
        return type(error).__name__, None


def read(path: str, keep_alive: bool) -> Counter[str]:
    outcomes, connection = Counter[str](), HTTPConnection(address, timeout=10)
    while not stop.exists():
        status, answer = call(connection, path)
        if status != 200:
            outcomes[f"FAILED ({status})"] += 1
        else:
            outcomes["degraded" if answer["degraded"] else "ok"] += 1
        if not keep_alive:
            connection.close()
        time.sleep(0.05)
    return outcomes


def write() -> Counter[str]:
    """Each event has a user of its own, so that none can hide another's loss."""
    outcomes, connection = Counter[str](), HTTPConnection(address, timeout=10)
    with ledger.open("a") as acknowledged:
        while not stop.exists():
            user = f"visitor-{uuid.uuid4().hex}"
            status, _ = call(connection, "/feedback", [{"user": user, "item": "1", "type": "like"}])
            if status == 200:
                print(user, file=acknowledged, flush=True)
            outcomes[{200: "acknowledged", 503: "refused"}.get(status, f"FAILED ({status})")] += 1
            time.sleep(0.2)
    return outcomes


def is_kept(connection: HTTPConnection, user: str) -> bool:
    """A degraded answer was given without the store, and so says nothing: it is asked again."""
    for _ in range(100):
        status, answer = call(connection, f"/users/{user}")
        if status == 200 and not answer["degraded"]:
            return [entry["item"] for entry in answer["history"]] == ["1"]
        time.sleep(0.3)
    sys.exit(f"The store stayed down, so its contents are unknown: {status} {answer}")


def main() -> None:
    with ThreadPoolExecutor(3) as pool:
        lists = pool.submit(read, "/recommend/1", keep_alive=True)
        reasons = pool.submit(read, "/explain/1/1", keep_alive=False)
        writing = pool.submit(write)
    reads, writes = lists.result() + reasons.result(), writing.result()
    users, connection = ledger.read_text().split(), HTTPConnection(address, timeout=10)
    n_lost = sum(not is_kept(connection, user) for user in users)
    failed = [
        sum(count for name, count in outcomes.items() if name.startswith("FAILED"))
        for outcomes in (reads, writes)
    ]
    print(f"reads: {reads.total()} sent, {failed[0]} failed {dict(reads)}")
    print(f"feedback: {dict(writes)}; lost, of all {len(users)} acknowledged so far: {n_lost}")
    sys.exit(bool(any(failed) or n_lost or not reads["ok"] or not writes["acknowledged"]))


if __name__ == "__main__":
    main()
