"""Each route alone, awkward cases included: `python -m benchmarks.routes ARTIFACTS [...]`.

One connection repeats a case for a second, with the cache off. The ratio is to the rate of the
baseline service's search on the same catalogue, measured alike. Meanwhile a bystander asks for
trained users' lists every few milliseconds: its 99th percentile shows whether the case stalls it.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks.load import COLUMNS, BaselineServer, load, part, raw, scratch, whyrec_server
from benchmarks.runs import print_table
from whyrec.storage import versions
from whyrec.storage.bundle import Bundle

N_LIVE_ITEMS, N_HEAVY_ITEMS, BATCH = 10_000, 5_000, 500


def measure(source: Path) -> None:
    with scratch(source) as (artifacts, redis), ThreadPoolExecutor(1) as beside:
        bundle = versions.open_current(artifacts)
        users = np.random.default_rng(0).permutation(len(bundle.users))[:200].tolist()
        plain = [raw(f"/recommend/{part(bundle.users[user])}") for user in users]
        with BaselineServer(artifacts, redis, is_caching=False) as server:
            baseline = load(server, plain, 1, connections=1)
        rows, starts = [["Baseline, search", *baseline.cells(), "", ""]], []
        for are_cases_due in (True, False):
            started = time.perf_counter()
            with whyrec_server(artifacts, redis, is_caching=False) as server:
                starts.append(time.perf_counter() - started)
                for name, requests in _cases(server, bundle, users) if are_cases_due else []:
                    bystander = beside.submit(load, server, plain, 1, connections=1, pause_ms=4)
                    run = load(server, requests, 1, connections=1)
                    ratio = f"{run.per_second / baseline.per_second:.2f}x"
                    rows.append([name, *run.cells(), ratio, f"{bystander.result().p99_ms:.1f}"])
    print_table(f"Routes on {source}", ["Request", *COLUMNS, "Ratio", "Bystander's p99"], rows)
    print(f"Ready in {starts[0]:.2f} s, and with the live items in {starts[1]:.2f} s.\n")


def _facts(bundle: Bundle) -> list[tuple[str, str]]:
    """The distinct facts about items, from the rarest to the commonest."""
    graph, n_items = bundle.graph, len(bundle.items)
    edges = np.flatnonzero(graph.tails[: graph.offsets[n_items]] >= n_items)
    pairs = graph.relations[edges].astype(np.int64) * graph.n_nodes + graph.tails[edges]
    distinct, counts = np.unique(pairs, return_counts=True)
    relations, tails = np.divmod(distinct[np.argsort(counts, kind="stable")], graph.n_nodes)
    return [
        (bundle.relations[relation], bundle.entities[tail - n_items])
        for relation, tail in zip(relations.tolist(), tails.tolist(), strict=True)
    ]


def _cases(server: Any, bundle: Bundle, users: list[int]) -> Iterator[tuple[str, list[bytes]]]:
    """In order: the later ones follow writes that they need."""
    rng, facts = np.random.default_rng(0), _facts(bundle)
    user_ids = [part(bundle.users[user]) for user in users]
    item_ids = [bundle.items[item] for item in rng.permutation(len(bundle.items))]
    some_items = list(map(part, item_ids[:200]))
    liked = [[bundle.items[item] for item in bundle.histories[user].items] for user in users]
    visits = [raw("/recommend", {"like": items}) for items in liked]

    def lists(query: str) -> list[bytes]:
        return [raw(f"/recommend/{user}?{query}") for user in user_ids]

    def write(method: str, path: str, entries: list[dict[str, Any]]) -> None:
        for start in range(0, len(entries), BATCH):
            server.http.request(
                method, path, json=entries[start : start + BATCH]
            ).raise_for_status()

    yield "trained user", lists("")
    yield "fresh history", visits
    yield "the same, k=100", [raw("/recommend", {"like": items, "k": 100}) for items in liked]
    yield "/explain", [raw(f"/explain/{u}/{i}") for u, i in zip(user_ids, some_items, strict=False)]
    yield "explain=true", lists("explain=true")
    yield "diversity=0.5", lists("diversity=0.5")
    yield "offset=5000", lists("offset=5000")
    if facts:
        yield "narrow filter", lists(f"filter={part(':'.join(facts[len(facts) // 2]))}")
        yield "broad filter", lists(f"filter={part(':'.join(facts[-1]))}")
    yield "/similar", [raw(f"/similar/{item}") for item in some_items]
    yield "/audience", [raw(f"/audience/{item}") for item in some_items]
    yield "/rank, 100 items", [raw(f"/rank/{u}", {"items": item_ids[:100]}) for u in user_ids]
    yield "/items?q=", [raw(f"/items?q={letter}") for letter in "aeiou123"]
    yield "/users/{user}", [raw(f"/users/{user}") for user in user_ids]
    yield "/model", [raw("/model")]
    yield "/metrics", [raw("/metrics")]

    heavy = item_ids[: min(N_HEAVY_ITEMS, len(item_ids) // 2)]
    write("POST", "/feedback", [{"user": "heavy", "item": item, "type": "like"} for item in heavy])
    yield f"user with {len(heavy):,} items", [raw("/recommend/heavy")]
    yield "the same, /explain", [raw(f"/explain/heavy/{part(item_ids[-1])}")]
    batches = [
        [
            {"user": f"new{batch}-{n % 50}", "item": item, "type": "like"}
            for n, item in enumerate(items)
        ]
        for batch, items in enumerate(rng.choice(item_ids, (100, BATCH)).tolist())
    ]
    yield f"feedback, {BATCH} events", [raw("/feedback", batch) for batch in batches]
    yield "DELETE a user", [raw(f"/users/new{n // 50}-{n % 50}", {}, "DELETE") for n in range(5000)]

    def new_item(number: int) -> dict[str, Any]:
        chosen = rng.integers(max(len(facts) - 2_000, 0), len(facts), 4) if facts else []
        own = [("shelf", str(number % 500)), *(facts[place] for place in chosen)]
        return {"title": f"New {number}", "facts": [{"relation": r, "tail": t} for r, t in own]}

    write("PUT", "/items", [{"item": f"live{n}", **new_item(n)} for n in range(N_LIVE_ITEMS)])
    yield f"{N_LIVE_ITEMS:,} live items: trained user", lists("")
    yield "the same, fresh history", visits
    yield "the same, narrow filter", lists("filter=shelf:7")
    yield "the same, PUT an item", [raw(f"/items/live{n}", new_item(n), "PUT") for n in range(999)]


def main(folders: Annotated[list[Path], typer.Argument(help="Artifacts folders.")]) -> None:
    for folder in folders:
        measure(folder)


if __name__ == "__main__":
    typer.run(main)
