"""Serving speed, as ratios to the baseline service measured in the same run.

    python -m benchmarks.serving AMAZON_BOOK MOVIELENS [MORE ...]

Each argument is an artifacts folder, and is only read. The first gives the ratios, the second the
rate of explanations, and each of them a table of single routes and commands. It needs Linux, wrk
and redis-server. Every server has Redis on and gets 32 connections on loopback, with k = 10 and
users drawn uniformly.
"""

import threading
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks import routes
from benchmarks.load import (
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
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.score.ranking import rank_exactly
from whyrec.storage import versions
from whyrec.storage.bundle import Bundle
from whyrec.terminal import table

N_CHECKED = 1_000
N_WITH_FEEDBACK = 2_000
HEADER = ["", "a second", "median ms", "p99 ms", "CPU µs", "peak MiB", "ratio", ""]


class Report:
    def __init__(self) -> None:
        self.rows: list[list[str]] = []

    def add(self, name: str, run: Measured, ratio: float | None = None, note: str = "") -> Measured:
        figures = [f"{run.per_second:,.0f}", f"{run.median_ms:.2f}", f"{run.p99_ms:.2f}"]
        figures += [f"{run.cpu_us:,.0f}", f"{run.peak_mib:,.0f}"]
        self.rows.append([name, *figures, "" if ratio is None else f"{ratio:.2f}x", note])
        return run

    def against(self, name: str, run: Measured, other: Measured, note: str) -> Measured:
        note = f"{note} ({other.cpu_us / run.cpu_us:.2f}x by CPU)"
        return self.add(name, run, run.per_second / other.per_second, note)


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


def visit_requests(bundle: Bundle) -> list[bytes]:
    return [raw("/recommend", visit(bundle, user)) for user in shuffled_users(bundle)[:20_000]]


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
    return report.add("baseline: cache hit", hit), report.add("baseline: search", search)


def exact_shares(server: Any, bundle: Bundle) -> str:
    """How much of the exact top 10 the answers hold, for the users that the load starts with."""
    users = shuffled_users(bundle)[:N_CHECKED]
    trained = [bundle.histories[user] for user in users]
    fresh = [History.of(*(h.items[h.kinds == kind].tolist() for kind in Kind)) for h in trained]
    stored = [server.http.get(f"/recommend/{part(bundle.users[user])}") for user in users]
    computed = [server.http.post("/recommend", json=visit(bundle, user)) for user in users]
    shares = []
    for histories, answers in ((trained, stored), (fresh, computed)):
        exact = rank_exactly(bundle.scorer, histories, 10, bundle.hidden)
        hits = [
            bundle.items[item] in {entry["item"] for entry in entries}
            for best, entries in zip(exact, (one.json()["items"] for one in answers), strict=True)
            for item in best.items
        ]
        shares.append(np.mean(hits))
    return f"Share of the exact top 10: stored {shares[0]:.2%}, computed {shares[1]:.2%}."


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
            ratio = run.p99_ms / run.median_ms
            report.add(f"{name}, half rate{suffix}", run, ratio, "p99 to median; at most 5")


def measure_lists(report: Report, source: Path, seconds: int) -> tuple[Measured, list[str]]:
    bundle = versions.open_current(source)
    users = shuffled_users(bundle)
    stored, visits = list_requests(bundle, users), visit_requests(bundle)
    with scratch(source) as (artifacts, redis):
        hit, search = measure_baseline(report, artifacts, redis, seconds)
        with whyrec_server(artifacts, redis) as server:
            load(server, visits[::-1], 1)
            note = "to the cache hit; floor 3, goal 5"
            first = report.against(
                "trained user, cold cache", load(server, stored, seconds), hit, note
            )
            again = load(server, stored[: max(first.n_requests - CONNECTIONS, 1)], seconds)
            report.against("trained user, warm cache", again, hit, note)
            note = "to the search; floor 8, goal 15"
            computed = report.against("fresh history", load(server, visits, seconds), search, note)
            one_worker = memory_mib(server, "smaps_rollup", "Pss")
            notes = [exact_shares(server, bundle)]
            cases = {"trained user": (stored, first), "fresh history": (visits, computed)}
            measure_half_rate(report, server, artifacts, cases, seconds)
        with whyrec_server(artifacts, redis, "--workers", "2") as server:
            for _ in range(2):  # The second worker may still be loading during the first.
                load(server, visits[::-1], 1)
            run = load(server, visits, seconds)
            report.against("fresh history, two workers", run, computed, "to one worker")
            shared, apart = (memory_mib(server, "smaps_rollup", name) for name in ("Pss", "Rss"))
            notes.append(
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
            load(server, stored[:N_WITH_FEEDBACK], 1)
            run = load(server, stored[:N_WITH_FEEDBACK], seconds)
            report.against("new feedback, cache off", run, search, "to the search")
    return computed, notes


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
        own = report.add(
            "second model: fresh history", load(server, visit_requests(bundle), seconds)
        )
        run = load(server, requests, seconds)
    floor = "floor 0.25, goal 0.5"
    report.against("second model: explain, cache off", run, own, f"to its fresh history; {floor}")
    report.against("the same", run, computed, "to the first model's fresh history")


def main(
    folders: Annotated[list[Path], typer.Argument(help="Artifacts folders.")],
    seconds: Annotated[int, typer.Option(min=1, help="The length of each run.")] = 4,
    ratios: Annotated[bool, typer.Option(help="Measure against the baseline.")] = True,
    single_routes: Annotated[bool, typer.Option(help="Time each route and command.")] = True,
) -> None:
    if ratios:
        report = Report()
        computed, notes = measure_lists(report, folders[0], seconds)
        if len(folders) > 1:
            measure_explanations(report, folders[1], computed, seconds)
        print(table(HEADER, report.rows, "<>>>>>><"), *notes, sep="\n", flush=True)
    for folder in folders if single_routes else []:
        print(f"\n{folder}\n{routes.measure(folder)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
