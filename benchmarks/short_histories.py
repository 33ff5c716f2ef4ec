"""Whether three likes of one MovieLens genre give a list in that genre.

    python -m benchmarks.short_histories

For each genre, histories are drawn from its 40 most liked films.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer

import whyrec
from benchmarks.new_items import incidence, tf_idf
from benchmarks.runs import DATA, Run, print_table

GENRES = ["Horror", "Romance", "Documentary", "Animation", "Western", "Musical", "War", "Sci-Fi"]
N_LIKES, N_DRAWN_FROM, N_HISTORIES, K, N_POPULAR = 3, 40, 50, 10, 50
LEAST_LIKED_RATING = 3.5
FLOOR, GOAL = 0.50, 0.70


def main(
    work: Annotated[Path, typer.Option(help="Keeps and reuses runs.")] = Path("artifacts/runs"),
) -> None:
    run = Run(DATA / "movielens", (), 0, work / "time-on-0")
    run.result()
    model = whyrec.load(run.artifacts)
    likes = pl.read_csv(run.data / "ratings.csv").filter(pl.col("rating") >= LEAST_LIKED_RATING)
    films = (
        pl.read_csv(run.data / "movies.csv")
        .join(likes.group_by("movieId").agg("userId"), on="movieId", how="left")
        .with_columns(pl.col("userId").fill_null([]))
        .sort(-pl.col("userId").list.len().cast(pl.Int64), "movieId")
    )
    ids, fans = films["movieId"].cast(pl.String).to_list(), tf_idf(incidence(films["userId"]))
    rows = {item: row for row, item in enumerate(ids)}

    def popular(history: list[int]) -> list[int]:
        return [row for row in range(K + N_LIKES) if row not in history][:K]

    def item_knn(history: list[int]) -> list[int]:
        scores = fans @ fans[history].sum(axis=0)
        scores[history] = -1
        return list(np.argsort(-scores, kind="stable")[:K])

    def ours(history: list[int]) -> list[int]:
        answer = model.recommend(like=[ids[row] for row in history], k=K)
        return [rows[one.item] for one in answer.items]

    rng = np.random.default_rng(0)
    is_in = np.array([films["genres"].str.contains(genre).to_numpy() for genre in GENRES])
    histories = [
        [rng.choice(own.nonzero()[0][:N_DRAWN_FROM], N_LIKES, False) for _ in range(N_HISTORIES)]
        for own in is_in
    ]
    table, shares = [], {}
    for name, rule in {"Popular": popular, "Item-kNN": item_knn, "whyrec": ours}.items():
        lists = np.array([[rule(one.tolist()) for one in own] for own in histories])
        by_genre = [own[found].mean() for own, found in zip(is_in, lists, strict=True)]
        shares[name] = float(np.mean(by_genre))
        cells = (*by_genre, shares[name], np.mean(lists < N_POPULAR))
        table.append([name, *(f"{share:.0%}" for share in cells)])
    print_table(
        f"Share of the top {K} in the genre of {N_LIKES} likes: floor {FLOOR:.0%}, goal {GOAL:.0%}",
        ["", *GENRES, "Mean", f"Among the {N_POPULAR} most liked"],
        table,
    )
    raise typer.Exit(shares["whyrec"] < FLOOR)


if __name__ == "__main__":
    typer.run(main)
