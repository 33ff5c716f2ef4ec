"""Small simulated data, and training runs on it that take a second or two in this process."""

import csv

import numpy as np

from whyrec.training.data.options import ReadOptions
from whyrec.training.pipeline import Job, run_training
from whyrec.training.recipes import resolve_settings

HOSTILE = '<img src=x onerror="alert(1)">&amp;'


def quick_settings(models="kgat"):
    """As `--set` takes them."""
    each = ("epochs=3", "dimension=8", "temperature=0.2")
    return [f"models={models}", *(f"{m}.{s}" for m in models.split(",") for s in each)]


def train(data, artifacts, *assignments, models="kgat", recipe=None, job=None, **reading):
    """`job` holds more fields of the Job, such as `force`."""
    settings = resolve_settings(recipe, None, [*quick_settings(models), *assignments])
    job = Job(data, artifacts, ReadOptions(**reading), device="cpu", **job or {})
    return run_training(job, settings)


def simulated_rows(seed=0):
    """(user, item, label) in random order: 150 users, each liking 10 items of one of 6 tastes."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(150):
        own = np.arange(120) % 6 == user % 6
        for label, pool, size in ((1, own, 10), (0, ~own, 5)):
            items = rng.choice(np.flatnonzero(pool), size, replace=False)
            rows += [(f"u{user}", f"<i>{item}", label) for item in items]
    return [rows[position] for position in rng.permutation(len(rows))]


def split_tables(rows):
    return {"train": rows[:1500], "valid": rows[1500:1750], "test": rows[1750:]}


def write_data(folder, tables):
    """With an items file whose titles are markup, and whose `kind` gives each item's taste."""
    folder.mkdir(exist_ok=True)
    files = {name: [("user", "item", "label"), *rows] for name, rows in tables.items()}
    files["items"] = [("item", "title", "kind")]
    files["items"] += [(f"<i>{n}", f"{HOSTILE} {n}", f"kind {n % 6}") for n in range(120)]
    for name, rows in files.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return folder
