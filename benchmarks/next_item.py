"""Order: the next item on `beauty-next`, and the rest of a basket on `online-retail`.

    python -m benchmarks.next_item
    python -m benchmarks.next_item --only sessions

Models are trained with default settings, and lists come from the served ranker. The exit status is
1 if a figure is below its floor.
"""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer
from scipy import sparse

from benchmarks.runs import DATA, Run, figures_text, print_table
from whyrec.arrays import Ints
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.lists.recommender import ListOptions, Recommender
from whyrec.live.merge import visitor_history
from whyrec.score.ranking import rank_exactly
from whyrec.score.scoring import Scorer
from whyrec.storage import versions
from whyrec.storage.bundle import Bundle
from whyrec.training.evaluation import metrics

K, BATCH = 10, 256
FLOORS, LEAST_RETRIEVED = (0.102, 0.058), 0.99
CUT, TEST_DAYS = datetime(2011, 11, 10), 14
SESSION_LENGTHS = (1, 3, 8)

Events = list[tuple[str, str, float | None]]


def histories_of(bundle: Bundle, events: list[Events]) -> list[History]:
    """What `POST /recommend` makes of each `history`."""
    catalogue = Catalogue(bundle)
    return [visitor_history(catalogue, (), (), (), own)[0] for own in events]


def served_lists(bundle: Bundle, histories: list[History]) -> list[Ints]:
    """Each history's top ten, found as the service finds it."""
    recommender, options = Recommender(Catalogue(bundle)), ListOptions(k=K)
    return [
        ranked.items
        for start in range(0, len(histories), BATCH)
        for ranked in recommender.recommend_many(
            [(history, options) for history in histories[start : start + BATCH]]
        )
    ]


def exact_lists(scorer: Scorer, bundle: Bundle, histories: list[History]) -> list[Ints]:
    """Each history's top ten, by scoring every item."""
    return [ranked.items for ranked in rank_exactly(scorer, histories, K, bundle.hidden)]


def rule_lists(
    table: sparse.csr_array, starts: list[Ints], bundle: Bundle, histories: list[History]
) -> list[Ints]:
    """The top ten by the sum of each history's `starts` rows of a table, and then by popularity."""
    counts, lists = np.diff(bundle.likers.offsets), []
    for rows, history in zip(starts, histories, strict=True):
        scores = table[rows].sum(axis=0) + 1e-6 * counts / counts.max()
        scores[history.items] = -1
        best = np.argpartition(-scores, K)[:K]
        lists.append(best[np.argsort(-scores[best])])
    return lists


def figures(lists: list[Ints], wanted: list[Ints]) -> tuple[float, float]:
    """The share of lists with a hit, and NDCG."""
    hits = np.array([np.isin(own, best) for own, best in zip(lists, wanted, strict=True)])
    n_wanted = np.array([len(best) for best in wanted])
    return float(hits.any(axis=1).mean()), float(metrics.ndcg(hits, n_wanted).mean())


def indices_of(bundle: Bundle, ids: list[str]) -> Ints:
    """An id that the model lacks gets -1, which no list holds."""
    return np.array([-1 if (row := bundle.items.index(id_)) is None else row for id_ in ids], int)


def next_item(work: Path, with_ablation: bool) -> bool:
    """Print the `beauty-next` table, and return whether the floors hold."""
    folder = DATA / "beauty-next"
    run = Run(folder, (), 0, work / "beauty-next-0")
    run.result()
    bundle = versions.open_current(run.artifacts)
    train, valid, test = (
        pl.read_csv(folder / f"{name}.csv", schema_overrides={"item": pl.String})
        for name in ("train", "valid", "test")
    )
    known = pl.concat([train, valid]).sort("user", "timestamp")
    users = known.group_by("user").agg("item", "timestamp").join(test, on="user").sort("user")
    wanted = [indices_of(bundle, [item]) for item in users["item_right"]]
    events: list[Events] = [
        [(item, "interaction", time) for item, time in zip(*pair, strict=True)]
        for pair in users.select("item", "timestamp").iter_rows()
    ]
    dated = histories_of(bundle, events)
    undated = histories_of(bundle, [[(item, kind, None) for item, kind, _ in e] for e in events])

    rows, holds = [], True
    for name, histories in (("whyrec", dated), ("whyrec, given no timestamps", undated)):
        lists = served_lists(bundle, histories)
        exact = exact_lists(bundle.scorer, bundle, histories[::5])
        retrieved = np.mean([np.isin(a, b) for a, b in zip(exact, lists[::5], strict=True)])
        found = figures(lists, wanted)
        holds &= bool(np.all(np.greater_equal(found, FLOORS)) and retrieved >= LEAST_RETRIEVED)
        rows.append([name, figures_text(found), f"{retrieved:.2%}"])
    if with_ablation:
        off = replace(run, flags=("--set", "sequence.enabled=false"), folder=work / "no-sequence-0")
        off.result()
        lists = served_lists(versions.open_current(off.artifacts), dated)
        rows.append(["whyrec without the part", figures_text(figures(lists, wanted)), ""])

    steps = train.sort("user", "timestamp").with_columns(next=pl.col("item").shift(-1).over("user"))
    pairs = tuple(
        indices_of(bundle, steps.drop_nulls()[name].to_list()) for name in ("item", "next")
    )
    followers = sparse.csr_array((np.ones(len(pairs[0])), pairs), (len(bundle.items),) * 2)
    latest = [history.items[history.times.argsort()[-1:]] for history in dated]
    found = figures(rule_lists(followers, latest, bundle, dated), wanted)
    rows.append(["What most often followed the last item", figures_text(found), ""])
    rows.append(["Floor", figures_text(FLOORS), f"{LEAST_RETRIEVED:.0%}"])
    print_table("The next item", ["", "HR@10 / NDCG@10", "Exact top 10 found"], rows)
    return holds


def sessions(work: Path) -> bool:
    """Print the `online-retail` table, and return whether the session rule gains at every length.

    A known customer views some consecutive lines of a later invoice, 30 seconds apart. Its
    following lines that are new to that customer are to be found.
    """
    log = pl.read_csv(DATA / "online-retail" / "online_retail.csv.gz", infer_schema=False)
    date, export = pl.col("InvoiceDate").str.to_datetime(), work / "retail-before-cut.csv"
    log.filter(date < CUT).write_csv(export)
    run = Run(export, (), 0, work / "retail-0")
    run.result()
    bundle = versions.open_current(run.artifacts)
    later = log.filter(
        date.is_between(CUT, CUT + timedelta(TEST_DAYS), "left"), pl.col("Quantity").cast(int) > 0
    )
    invoices = (
        later.drop_nulls("CustomerID")
        .group_by("InvoiceNo", maintain_order=True)
        .agg(pl.col("CustomerID").first().str.strip_suffix(".0"), "StockCode", date.first())
    )
    scorer, trained = bundle.scorer, bundle.histories
    blend = scorer.blend.model_copy(update={"session_since": None})
    without = Scorer(blend, scorer.vectors, scorer.arrays)
    likes = sparse.csr_array((np.ones(len(trained.items)), trained.items, trained.offsets))
    likes = sparse.csr_array(likes / np.sqrt(np.maximum(likes.sum(axis=0), 1)))
    cosines, rows, holds = sparse.csr_array(likes.T @ likes), [], True
    for length in SESSION_LENGTHS:
        rng, events, viewed, wanted = np.random.default_rng(0), [], [], []
        for _, customer, lines, moment in invoices.iter_rows():
            items = [item for item in dict.fromkeys(lines) if bundle.items.index(item) is not None]
            if (user := bundle.users.index(customer)) is None or len(items) <= length:
                continue
            items, past = items[rng.integers(len(items) - length) :], trained[user]
            if not len(rest := np.setdiff1d(indices_of(bundle, items[length:]), past.items)):
                continue
            ids, now = map(bundle.items.ids.__getitem__, past.items), moment.replace(tzinfo=UTC)
            own: Events = [(id_, "purchase", t) for id_, t in zip(ids, past.times, strict=True)]
            own += [(id_, "view", now.timestamp() + 30 * n) for n, id_ in enumerate(items[:length])]
            events.append(own)
            viewed.append(indices_of(bundle, items[:length]))
            wanted.append(rest)
        histories = histories_of(bundle, events)
        lists = served_lists(bundle, histories), exact_lists(without, bundle, histories)
        rule = rule_lists(cosines, viewed, bundle, histories)
        ours, plain, rival = (figures(each, wanted)[1] for each in (*lists, rule))
        holds &= ours > plain
        rows.append(
            [str(length), str(len(wanted)), *(figures_text([x]) for x in (ours, plain, rival))]
        )
    header = [
        "Items viewed",
        "Baskets",
        "whyrec",
        "With sessions off",
        "Item-kNN of the viewed items",
    ]
    print_table("The rest of the basket, NDCG@10", header, rows)
    return holds


def main(
    work: Annotated[Path, typer.Option(help="Keeps and reuses runs.")] = Path("artifacts/runs"),
    only: Annotated[str | None, typer.Option(help="`next` or `sessions`.")] = None,
    ablation: Annotated[bool, typer.Option(help="Also train without the part.")] = True,
) -> None:
    if only not in (None, "next", "sessions"):
        raise typer.BadParameter("--only takes next or sessions.")
    work.mkdir(parents=True, exist_ok=True)
    holds = only == "sessions" or next_item(work, ablation)
    holds &= only == "next" or sessions(work)
    raise typer.Exit(not holds)


if __name__ == "__main__":
    typer.run(main)
