"""What a stock feed of 100,000 updates a minute does to the reads' 99th percentile.

    python -m benchmarks.stock AMAZON_BOOK

The artifacts folder is only read. It needs Linux, wrk and redis-server. Every item is patched once
before any run, so that a batch is applied beside as many edits as there can be. A tenth of the
items are out of stock. Each kind of read is run with the feed off and on, in turns, at the top rate
and at half of it. The exit status is 1 if the feed more than doubles a 99th percentile, or if the
service does not keep up with it.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, cycle
from pathlib import Path
from statistics import median
from threading import Event
from typing import Annotated, Any

import numpy as np
import orjson
import typer

from benchmarks.load import CONNECTIONS, load, scratch, whyrec_server
from benchmarks.runs import print_table
from benchmarks.serving import list_requests, shuffled_users, visit_requests
from whyrec.storage import versions

UPDATES_PER_SECOND = 100_000 / 60
MOST_RATIO, N_TURNS, N_SENDERS = 2, 3, 4
HEADER = [
    "Request",
    "Batch",
    "Updates a minute",
    "A second",
    "With feed",
    "p99, ms",
    "With feed",
    "Ratio",
]


def batches(items: list[str], size: int, seed: int) -> list[bytes]:
    """Bodies of `PATCH /items` that give each item a random stock level once."""
    rng = np.random.default_rng(seed)
    levels = rng.integers(1, 200, len(items)) * (rng.random(len(items)) > 0.1)
    patches = [
        {"item": items[n], "facts": {"stock": int(levels[n])}} for n in rng.permutation(len(items))
    ]
    return [orjson.dumps(patches[start : start + size]) for start in range(0, len(items), size)]


def send(server: Any, body: bytes) -> int:
    """Patch one batch, and return how many items that changed."""
    reply = server.http.patch("/items", content=body, headers={"Content-Type": "application/json"})
    return int(reply.raise_for_status().json()["edited"])


@contextmanager
def feeding(server: Any, bodies: Iterator[bytes], size: int, rates: list[float]) -> Iterator[None]:
    """Send batches of this size on schedule while the block lasts, a few at once if need be.

    The rate that the service took, in updates a minute, is appended to `rates`.
    """
    stop, started, turns = Event(), time.perf_counter(), count()

    def feed() -> int:
        n_sent = 0
        while not stop.wait(
            started + next(turns) * size / UPDATES_PER_SECOND - time.perf_counter()
        ):
            n_sent += send(server, next(bodies))
        return n_sent

    with ThreadPoolExecutor(N_SENDERS) as threads:
        senders = [threads.submit(feed) for _ in range(N_SENDERS)]
        try:
            yield
        finally:
            stop.set()
    rates.append(60 * sum(one.result() for one in senders) / (time.perf_counter() - started))


def main(
    artifacts: Annotated[Path, typer.Argument(help="The model to serve.")],
    seconds: Annotated[int, typer.Option(min=1, help="The length of each run.")] = 3,
    batch: Annotated[list[int] | None, typer.Option(help="Default: 100 and 1,000.")] = None,
) -> None:
    bundle, rows, worst = versions.open_current(artifacts), [], 0.0
    slowest = float("inf")
    items, sizes = bundle.items.ids, batch or [100, 1000]
    reads = {
        "Trained user": list_requests(bundle, shuffled_users(bundle)),
        "Fresh history": visit_requests(bundle),
    }
    feeds = {
        n: cycle([body for seed in range(1, 5) for body in batches(items, n, seed)]) for n in sizes
    }
    with scratch(artifacts) as where, whyrec_server(*where) as server:
        for body in batches(items, 1000, 0):
            send(server, body)
        for name, requests in reads.items():
            top = load(server, requests[::-1], 1).per_second
            for label, pause_ms in (
                (name, 0),
                (f"{name}, half rate", 2000 * (CONNECTIONS - 1) / top),
            ):
                runs: dict[int, list[Any]] = {size: [] for size in (0, *sizes)}
                fed_rates: dict[int, list[float]] = {size: [] for size in sizes}
                for _ in range(N_TURNS):
                    runs[0].append(load(server, requests, seconds, pause_ms=pause_ms))
                    for size in sizes:
                        with feeding(server, feeds[size], size, fed_rates[size]):
                            runs[size].append(load(server, requests, seconds, pause_ms=pause_ms))
                for size in sizes:
                    pair = runs[0], runs[size]
                    rates = (median(run.per_second for run in own) for own in pair)
                    calm, fed = (median(run.p99_ms for run in own) for own in pair)
                    taken = median(fed_rates[size])
                    worst, slowest = max(worst, fed / calm), min(slowest, taken)
                    cells = [f"{rate:,.0f}" for rate in (size, taken, *rates)]
                    rows.append(
                        [label, *cells, f"{calm:.2f}", f"{fed:.2f}", f"**{fed / calm:.2f}x**"]
                    )
    print_table(
        f"Reads beside 100,000 stock updates a minute on {len(items):,} items", HEADER, rows
    )
    if worst > MOST_RATIO:
        raise SystemExit(f"The feed raised a 99th percentile more than {MOST_RATIO} times.")
    if slowest < 0.95 * 60 * UPDATES_PER_SECOND:
        raise SystemExit("The service fell behind the feed.")


if __name__ == "__main__":
    typer.run(main)
