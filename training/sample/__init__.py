"""The built-in sample: real films and their credits, with simulated ratings.

No person gave these ratings. Each simulated user favours a few genres, directors and actors, so a
model has true reasons to find.
"""

import csv
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Floats

SEED = 7
N_USERS = 600
_START_SECONDS = 1_704_067_200  # 2024-01-01
_DAY_SECONDS = 86_400
_NOTICE = (
    "The films, directors and casts are real. The ratings are simulated: they were generated from "
    "a seed,\nand no person gave them.\n"
)


class Film(NamedTuple):
    title: str
    year: str
    directors: list[str]
    cast: list[str]
    genres: list[str]


def write_sample(folder: Path) -> None:
    """Write `ratings.csv`, `movies.csv` and `kg.csv`, the same on every call."""
    films = _films()
    numbered = list(enumerate(films, start=1))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.txt").write_text(_NOTICE, encoding="utf-8")
    _write(folder / "ratings.csv", ["user", "item", "rating", "timestamp"], _ratings(films))
    _write(
        folder / "movies.csv",
        ["item", "title", "year", "genres"],
        (
            (n, f"{film.title} ({film.year})", film.year, "|".join(film.genres))
            for n, film in numbered
        ),
    )
    _write(
        folder / "kg.csv",
        ["head", "relation", "tail"],
        (
            (n, relation, person)
            for n, film in numbered
            for relation, people in (("directed_by", film.directors), ("starring", film.cast))
            for person in people
        ),
    )


def _films() -> list[Film]:
    lines = files(__name__).joinpath("films.txt").read_text(encoding="utf-8").splitlines()
    rows = (line.split(";") for line in lines)
    return [Film(title, year, *(part.split("|") for part in lists)) for title, year, *lists in rows]


def _write(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def _sharing(lists: list[list[str]]) -> Floats:
    """Whether two films have a value in common, from 0 to 1: `[n_films, n_films]`."""
    values = sorted({value for each in lists for value in each})
    has = np.array([[value in each for value in values] for each in lists], dtype=float)
    has /= np.linalg.norm(has, axis=1, keepdims=True)
    sharing: Floats = has @ has.T
    return sharing


def _ratings(films: list[Film]) -> Iterator[tuple[int, int, float, int]]:
    rng = np.random.default_rng(SEED)
    closeness = (
        2.2 * _sharing([film.genres for film in films])
        + 3.0 * (_sharing([film.directors for film in films]) > 0)
        + 2.0 * (_sharing([film.cast + film.directors for film in films]) > 0)
    )
    fame = rng.normal(0, 0.5, len(films))
    for user in range(1, N_USERS + 1):
        # A taste is whatever a few favourite films have in common with the rest.
        favourites = rng.choice(len(films), size=rng.integers(2, 4), replace=False)
        taste = closeness[favourites].max(axis=0).clip(max=5.5)
        n_seen = int(rng.lognormal(3.1, 0.4)) + 5
        seen = np.argsort(-(taste + fame + rng.gumbel(size=len(films))))[:n_seen]
        stars = 2.2 + 0.5 * taste[seen] + 0.4 * fame[seen] + rng.normal(0, 0.5, len(seen))
        times = _START_SECONDS + rng.integers(0, 365 * _DAY_SECONDS, len(seen))
        for index in np.argsort(times):
            rating = float(np.clip(np.round(stars[index] * 2) / 2, 0.5, 5))
            yield user, int(seen[index]) + 1, rating, int(times[index])
