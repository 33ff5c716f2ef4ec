"""Serving speed, as ratios to the baseline service measured in the same run.

    python -m benchmarks.serving AMAZON_BOOK MOVIELENS

Both are artifacts folders, and are only read. The second gives the rate of explanations. It needs
Linux, wrk and redis-server. Every server has Redis on and gets 32 connections on loopback, with
k = 10 and users drawn uniformly. The exit status is 1 if a figure misses its floor.
"""

import threading
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks.load import (
    COLUMNS,
    CONNECTIONS,
    BaselineServer,
    Measured,
    load,
    memory_mib,
    part,
    raw,
    scratch,
    whyrec_server,
)
from benchmarks.runs import print_table
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.score.ranking import rank_exactly
from whyrec.storage import versions
from whyrec.storage.bundle import Bundle

N_CHECKED = 1_000
N_WITH_FEEDBACK = 2_000
HEADER = ["Request", *COLUMNS, "CPU µs", "Ratio", "To", "Floor", "Goal"]
EXACT_SHARE, TAIL_RATIO = 0.99, 5


class Report:
    def __init__(self) -> None:
        self.rows: list[list[str]] = []
        self.notes: list[str] = []
        self.misses: list[str] = []

    def add(self, name: str, run: Measured, *verdict: str) -> Measured:
        self.rows.append([name, *run.cells(), f"{run.cpu_us:,.0f}", *verdict, *[""] * 4][:10])
        return run

    def against(
        self, name: str, run: Measured, other: Measured, to: str, *floor_and_goal: float
    ) -> Measured:
        ratio = run.per_second / other.per_second
        self.require(name, not floor_and_goal or ratio >= floor_and_goal[0])
        return self.add(name, run, f"**{ratio:.2f}x**", to, *(f"{x}x" for x in floor_and_goal))

    def require(self, name: str, holds: bool) -> None:
        if not holds:
            self.misses.append(name)


def shuffled_users(bundle: Bundle) -> list[int]:
    return list(map(int, np.random.default_rng(1).permutation(len(bundle.users))))


def list_requests(bundle: Bundle, users: list[int]) -> list[bytes]:
    return [raw(f"/recommend/{part(bundle.users[user])}") for user in users]


def visit(bundle: Bundle, user: int) -> dict[str, list[str]]:
    """A user's history as the body of POST /recommend, whose answers are never cached."""
    history = bundle.histories[user]
    return {
        kind.name.lower(): [bundle.items[item] for item in history.items[history.kinds == kind]]
        for kind in Kind
    }


def visit_requests(bundle: Bundle, **options: str) -> list[bytes]:
    users = shuffled_users(bundle)[:20_000]
    return [raw("/recommend", visit(bundle, user) | options) for user in users]


def set_scenarios(server: Any, bundle: Bundle) -> None:
    """Give every item a simulated brand, margin and stock, and set two scenarios on them.

    A brand has 20 items, a tenth of all are out of stock, and a fifth have a high margin. The
    scenario `plain` has a filter, a cap and a pin. `boosted` also raises the high margins by the
    usual gap between the scores at ranks 1 and 10, so that a list needs a deeper search.
    """
    rng, items = np.random.default_rng(3), bundle.items.ids
    patches = [
        {
            "item": item,
            "facts": {
                "brand": f"brand {rng.integers(len(items) // 20 + 1)}",
                "margin": "high" if rng.random() < 0.2 else "low",
                "in_stock": bool(rng.random() > 0.1),
            },
        }
        for item in items
    ]
    for start in range(0, len(patches), 1000):
        server.http.patch("/items", json=patches[start : start + 1000]).raise_for_status()
    histories = map(bundle.histories.__getitem__, shuffled_users(bundle)[:100])
    gaps = [np.ptp(best.scores) for best in rank_exactly(bundle.scorer, histories, 10)]
    rules = {
        "filter": ["!brand:brand 0"],
        "cap": [{"relation": "brand", "max": 2}],
        "pin": [{"item": items[0], "position": 3}],
    }
    boost = {"boost": [{"filter": "margin:high", "by": float(np.median(gaps))}]}
    for name, own in (("plain", rules), ("boosted", rules | boost)):
        server.http.put(f"/scenarios/{name}", json=own).raise_for_status()


def measure_baseline(
    report: Report, artifacts: Path, redis: Any, seconds: int
) -> tuple[Measured, Measured]:
    bundle = versions.open_current(artifacts)
    requests = list_requests(bundle, shuffled_users(bundle))
    with BaselineServer(artifacts, redis) as server:
        load(server, requests[::-1], 1)
        redis.client.flushall()
        search = load(server, requests, seconds)
        if search.n_requests > len(requests):
            raise SystemExit("The first model has too few users to keep the baseline searching.")
        hit = load(server, requests[: max(search.n_requests - CONNECTIONS, 1)], seconds)
    redis.client.flushall()
    return report.add("Baseline, cache hit", hit), report.add("Baseline, search", search)


def measure_exact_shares(report: Report, server: Any, bundle: Bundle) -> None:
    """How much of the exact top 10 the answers hold, for the users that the load starts with."""
    users = shuffled_users(bundle)[:N_CHECKED]
    trained = [bundle.histories[user] for user in users]
    fresh = [History.of(*(h.items[h.kinds == kind].tolist() for kind in Kind)) for h in trained]
    precomputed = [server.http.get(f"/recommend/{part(bundle.users[user])}") for user in users]
    computed = [server.http.post("/recommend", json=visit(bundle, user)) for user in users]
    shares = []
    for histories, answers in ((trained, precomputed), (fresh, computed)):
        exact = rank_exactly(bundle.scorer, histories, 10, bundle.hidden)
        hits = [
            bundle.items[item] in {entry["item"] for entry in entries}
            for best, entries in zip(exact, (one.json()["items"] for one in answers), strict=True)
            for item in best.items
        ]
        shares.append(np.mean(hits))
    report.require("the share of the exact top 10", min(shares) >= EXACT_SHARE)
    report.notes.append(
        f"Of the exact top 10: precomputed {shares[0]:.2%}, computed {shares[1]:.2%}."
    )


def measure_half_rate(
    report: Report, server: Any, artifacts: Path, cases: dict[str, Any], seconds: int
) -> None:
    """Each connection pauses for a random time, so that requests arrive at half the top rate."""
    for name, (requests, top) in cases.items():
        pause_ms = 2000 * CONNECTIONS / top.per_second - 2000 / top.per_second
        calm = load(server, requests, seconds, pause_ms=pause_ms)
        other = "second" if versions.current_version(artifacts) == "first" else "first"
        threading.Timer(0.3, versions.switch_to, (artifacts, other)).start()
        switching = load(server, requests, seconds, pause_ms=pause_ms)
        if server.http.get("/model").json()["version"] != other:
            raise SystemExit("The model switch did not end within the run: raise --seconds.")
        for suffix, run in (("", calm), (", model switch", switching)):
            label, ratio = f"{name}, half rate{suffix}", run.p99_ms / run.median_ms
            report.require(label, ratio <= TAIL_RATIO)
            report.add(label, run, f"{ratio:.2f}x", "p99 to median", f"at most {TAIL_RATIO}x")


def measure_lists(report: Report, source: Path, seconds: int) -> Measured:
    bundle = versions.open_current(source)
    users = shuffled_users(bundle)
    precomputed, visits = list_requests(bundle, users), visit_requests(bundle)
    with scratch(source) as (artifacts, redis):
        hit, search = measure_baseline(report, artifacts, redis, seconds)
        to_hit, to_search = (hit, "the hit", 3, 5), (search, "the search", 8, 15)
        with whyrec_server(artifacts, redis) as server:
            load(server, visits[::-1], 1)
            first = load(server, precomputed, seconds)
            report.against("Trained user, cold cache", first, *to_hit)
            again = load(server, precomputed[: max(first.n_requests - CONNECTIONS, 1)], seconds)
            report.against("Trained user, warm cache", again, *to_hit)
            computed = report.against("Fresh history", load(server, visits, seconds), *to_search)
            one_worker = memory_mib(server, "smaps_rollup", "Pss")
            measure_exact_shares(report, server, bundle)
            cases = {"Trained user": (precomputed, first), "Fresh history": (visits, computed)}
            measure_half_rate(report, server, artifacts, cases, seconds)
        with whyrec_server(artifacts, redis, "--workers", "2") as server:
            for _ in range(2):  # The second worker may still be loading during the first.
                load(server, visits[::-1], 1)
            run = load(server, visits, seconds)
            report.against("Fresh history, two workers", run, computed, "one worker")
            shared, apart = (memory_mib(server, "smaps_rollup", name) for name in ("Pss", "Rss"))
            report.notes.append(
                f"Memory (PSS): one worker {one_worker:,.0f} MiB, two {shared:,.0f} MiB; "
                f"the two's resident sizes add up to {apart:,.0f} MiB."
            )
        with whyrec_server(artifacts, redis, is_caching=False) as server:
            liked = np.random.default_rng(2).choice(bundle.histories.items, N_WITH_FEEDBACK)
            events = [
                {"user": bundle.users[user], "item": bundle.items[item], "type": "like"}
                for user, item in zip(users, liked, strict=False)
            ]
            for start in range(0, len(events), 500):
                server.http.post("/feedback", json=events[start : start + 500]).raise_for_status()
            load(server, precomputed[:N_WITH_FEEDBACK], 1)
            run = load(server, precomputed[:N_WITH_FEEDBACK], seconds)
            report.against("User with new feedback, cache off", run, *to_search)
        with whyrec_server(artifacts, redis) as server:
            set_scenarios(server, bundle)
            for name in ("plain", "boosted"):
                ruled = visit_requests(bundle, scenario=name)
                load(server, ruled[::-1], 1)
                run = load(server, ruled, seconds)
                report.against(f"Fresh history, {name} scenario", run, search, "the search", 6, 12)
    return computed


def measure_explanations(report: Report, source: Path, computed: Measured, seconds: int) -> None:
    """Each request asks about one of the user's own top 10."""
    bundle = versions.open_current(source)
    users = shuffled_users(bundle)[:N_CHECKED]
    lists = list(rank_exactly(bundle.scorer, map(bundle.histories.__getitem__, users), 10))
    requests = [
        raw(f"/explain/{part(bundle.users[user])}/{part(bundle.items[item])}")
        for rank in range(10)
        for user, best in zip(users, lists, strict=True)
        for item in best.items[rank : rank + 1]
    ]
    with scratch(source) as where, whyrec_server(*where, is_caching=False) as server:
        load(server, requests[::-1], 1)
        report.add("Second model: fresh history", load(server, visit_requests(bundle), seconds))
        run = load(server, requests, seconds)
    report.against("Second model: explain, cache off", run, computed, "the first's", 0.25, 0.5)


def main(
    books: Annotated[Path, typer.Argument(help="The model whose lists are measured.")],
    films: Annotated[Path, typer.Argument(help="The model whose explanations are measured.")],
    seconds: Annotated[int, typer.Option(min=1, help="The length of each run.")] = 4,
) -> None:
    report = Report()
    measure_explanations(report, films, measure_lists(report, books, seconds), seconds)
    print_table("Serving speed", HEADER, report.rows)
    print(*report.notes, sep="\n")
    if report.misses:
        raise SystemExit(f"Short of the floor: {'; '.join(report.misses)}.")


if __name__ == "__main__":
    typer.run(main)
