"""A forward test on a news feed: train up to a date, then send 14 days' events one at a time.

    python -m benchmarks.replay

Before each event on an item that is new to its user, the service is asked for that user's list.
The exit status is 1 if the figure is below its floor, which holds for the default date alone.
"""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from heapq import nlargest
from pathlib import Path
from typing import Annotated

import httpx
import numpy as np
import polars as pl
import typer

from benchmarks.retail import ndcg
from benchmarks.runs import DATA, Run, figures_text, print_table
from tests.support.server import Server
from whyrec.training.evaluation.metrics import margin

DATE, FLOOR, HOUR = datetime(2016, 8, 1), 0.49, 3600


def replay(http: httpx.Client, events: pl.DataFrame, cut: float) -> Iterator[tuple[float, float]]:
    """NDCG@10 of whyrec and of live counts with a one-hour half-life, for each asked event."""
    met: dict[str, set[str]] = defaultdict(set)
    counts: dict[str, float] = defaultdict(float)
    for time, type_, item, user in events.iter_rows():
        if time >= cut:
            if item not in met[user]:
                ours = [one["item"] for one in http.get(f"/recommend/{user}").json()["items"]]
                simple = nlargest(10, counts.keys() - met[user], key=counts.__getitem__)
                yield ndcg(ours, {item}), ndcg(simple, {item})
            event = {"user": user, "item": item, "type": type_, "timestamp": time}
            http.post("/feedback", json=event).raise_for_status()
        met[user].add(item)
        counts[item] += 2 ** ((time - cut) / HOUR)


def main(
    work: Annotated[Path, typer.Option(help="Keeps and reuses runs.")] = Path("artifacts/runs"),
    date: Annotated[datetime, typer.Option(help="The day of the export.")] = DATE,
) -> None:
    events = pl.read_csv(DATA / "deskdrop" / "events.csv.gz", infer_schema=False)
    cut, time = date.replace(tzinfo=UTC).timestamp(), pl.col("timestamp").cast(int)
    work.mkdir(parents=True, exist_ok=True)
    events.filter(time < cut).write_csv(export := work / f"feed-{date:%Y-%m-%d}.csv")
    run = Run(export, (), 0, work / export.stem)
    run.result()
    events = events.filter(time < cut + 14 * 24 * HOUR).sort(time, maintain_order=True)
    events = events.select(time, "eventType", "contentId", "personId")
    with tempfile.TemporaryDirectory() as folder:
        artifacts = shutil.copytree(run.artifacts, Path(folder) / "artifacts")
        with Server(artifacts) as server:
            ours, simple = np.array(list(replay(server.http, events, cut))).T
    row = [
        f"{len(ours):,}",
        figures_text([simple.mean()]),
        f"{figures_text([ours.mean()])} ±{margin(ours):.3f}",
        figures_text([FLOOR]),
    ]
    print_table("Replay, NDCG@10", ["Cases", "Simple rule", "whyrec", "Floor"], [row])
    raise typer.Exit(bool(ours.mean() < FLOOR and date == DATE))


if __name__ == "__main__":
    typer.run(main)
