"""Are explanations true? Measures the top 10 of a sample of trained users.

    python -m benchmarks.explanations ARTIFACTS [ARTIFACTS_OF_ANOTHER_SEED]

Exits with 1 if a figure misses its floor. docs/explanations.md describes each measure.
"""

import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from whyrec.arrays import spans
from whyrec.explain import Explainer, Explanation, Question
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.lists.options import ListOptions
from whyrec.lists.recommender import Recommender
from whyrec.score.breakdown import breakdown
from whyrec.storage.versions import open_current

HUB_ITEMS = 2_000
N_RANDOM = 5
BATCH = 8


@dataclass(frozen=True)
class Case:
    user_id: str
    history: History
    item: int
    listed_score: float
    answer: Explanation


def sample_cases(explainer: Explainer, n_users: int, rng: np.random.Generator) -> list[Case]:
    bundle, recommender = explainer.catalogue.bundle, Recommender(explainer.catalogue)
    eligible = np.flatnonzero(np.diff(bundle.histories.offsets) >= 2)
    cases = []
    for user in rng.permutation(eligible)[:n_users].tolist():
        user_id, history = bundle.users[user], bundle.histories[user]
        ranked = recommender.recommend(history, ListOptions(k=10))
        for item, score in zip(ranked.items.tolist(), ranked.scores.tolist(), strict=True):
            answer = explainer.explain(user_id, history, item)
            cases.append(Case(user_id, history, item, score, answer))
    return cases


def sum_error(case: Case) -> float:
    answer = case.answer
    cited = sum(entry["contribution"] for entry in answer["because"])
    sums = sum(answer["shares"].values()), cited + answer["rest"] + answer["shares"]["popularity"]
    return max(abs(total / case.listed_score - 1) for total in sums)


def cited_item(answer: Explanation) -> str | None:
    return answer["paths"][0]["nodes"][1]["id"] if answer["paths"] else None


def score_without(catalogue: Catalogue, case: Case, removed: int) -> float:
    kept = case.history.items != removed
    names = "items", "kinds", "strengths", "authorities", "times"
    columns = {name: getattr(case.history, name)[kept] for name in names}
    query = catalogue.scorer.query(replace(case.history, **columns))
    return float(catalogue.scorer.scores(query, np.array([case.item]))[0])


def most_attended(catalogue: Catalogue, case: Case) -> int | None:
    """The start of the user-item-entity-item path with the highest product of attention."""
    graph = catalogue.bundle.graph
    if graph.attention is None:
        return None
    inward = np.zeros(graph.n_nodes)
    for node in graph.tails[graph.edges(case.item)]:
        own = graph.edges(node)
        inward[node] = graph.attention[own][graph.tails[own] == case.item].max()
    edges, owners = spans(graph.offsets, case.history.items)
    weights = catalogue.scorer.weights(case.history)[owners]
    products = weights * graph.attention[edges] * inward[graph.tails[edges]]
    return int(case.history.items[owners[products.argmax()]]) if products.any() else None


def removal_ratios(
    catalogue: Catalogue, cases: list[Case], rng: np.random.Generator
) -> dict[str, float]:
    """For each way to cite an item: its removal's mean move of the score, over a random item's."""
    moves = defaultdict(list)
    for case in cases:
        items, cited = case.history.items, cited_item(case.answer)
        contributions = breakdown(catalogue.scorer, case.history, case.item).contributions
        choices = {
            "the first path's item": cited and catalogue.require(cited),
            "the top contributor": int(items[contributions.argmax()]),
            "attention alone's item": most_attended(catalogue, case),
        }
        others = [score_without(catalogue, case, item) for item in rng.choice(items, N_RANDOM)]
        chance = np.abs(np.array(others) - case.listed_score).mean()
        for name, item in choices.items():
            if isinstance(item, int):
                move = abs(score_without(catalogue, case, item) - case.listed_score)
                moves[name].append((move, chance))
    return {name: float(np.divide(*np.sum(pairs, axis=0))) for name, pairs in moves.items()}


def passes_hub(catalogue: Catalogue, answer: Explanation) -> bool:
    bundle = catalogue.bundle
    for node in answer["paths"][0]["nodes"] if answer["paths"] else []:
        if (
            node["type"] == "entity"
            and (row := bundle.entities.index(node["id"] or "")) is not None
        ):
            tails = bundle.graph.tails[bundle.graph.edges(len(bundle.items) + row)]
            if len(np.unique(tails[tails < len(bundle.items)])) > HUB_ITEMS:
                return True
    return False


def seed_agreement(other: Explainer, cases: list[Case]) -> tuple[float, float]:
    """How often another model's first path, or any of its paths, cites the same item."""
    bundle, first, anywhere = other.catalogue.bundle, [], []
    for case in cases:
        user = bundle.users.index(case.user_id)
        if user is not None and (cited := cited_item(case.answer)) is not None:
            item = other.catalogue.require(case.answer["item"])
            answer = other.explain(case.user_id, bundle.histories[user], item)
            first.append(cited_item(answer) == cited)
            anywhere.append(any(path["nodes"][1]["id"] == cited for path in answer["paths"]))
    return float(np.mean(first)), float(np.mean(anywhere))


def cpu_milliseconds(catalogue: Catalogue, cases: list[Case]) -> tuple[float, float]:
    """The mean CPU time of one explanation in a batch, and of the reasons for one list.

    Each has a new explainer, which has kept nothing from the other measures.
    """
    questions = [Question(case.user_id, case.history, case.item) for case in cases]
    lists = [list(own) for _, own in groupby(questions, lambda one: one.user_id)]
    started, explainer = time.process_time(), Explainer(catalogue)
    n_batches = math.ceil(len(questions) / BATCH)
    for first in range(n_batches):  # Strided, so that a batch holds different users.
        explainer.explain_many(questions[first::n_batches])
    middle, explainer = time.process_time(), Explainer(catalogue)
    for own in lists:
        explainer.best_reasons(own[0].user_id, own[0].history, [one.item for one in own])
    return (middle - started) / len(cases) * 1e3, (time.process_time() - middle) / len(lists) * 1e3


def main(
    artifacts: Path,
    other_seed: Annotated[Path | None, typer.Argument()] = None,
    users: Annotated[int, typer.Option(min=1)] = 200,
    seed: int = 0,
) -> None:
    rng = np.random.default_rng(seed)
    catalogue = Catalogue(open_current(artifacts))
    explainer = Explainer(catalogue)
    cases = sample_cases(explainer, users, rng)
    error = max(map(sum_error, cases))
    ratios = removal_ratios(catalogue, cases, rng)
    hubs = np.mean([passes_hub(catalogue, case.answer) for case in cases])
    kinds = Counter(
        explainer.best_reasons(case.user_id, case.history, [case.item])[0]["kind"] for case in cases
    )

    rows = {"Largest error of a sum against the listed score": f"{error:.5%}"}
    rows |= {f"Removing {name}, against a random item": f"{x:.1f}x" for name, x in ratios.items()}
    if other_seed is not None:
        first, anywhere = seed_agreement(Explainer(Catalogue(open_current(other_seed))), cases)
        rows["Another seed cites the same item first"] = f"{first:.0%}"
        rows["Another seed cites it in any path"] = f"{anywhere:.0%}"
    rows[f"First paths through an entity of over {HUB_ITEMS:,} items"] = f"{hubs:.1%}"
    rows["Reasons: fact / behaviour / similar / popular"] = " / ".join(
        f"{kinds[kind] / len(cases):.1%}" for kind in ("fact", "behaviour", "similar", "popular")
    )
    rows["Items with no reason"] = f"{kinds['none']}"
    print(f"{len({case.user_id for case in cases})} users, {len(cases):,} items\n")
    print("| Measure | Result |\n| --- | --- |")
    print(*(f"| {name} | {value} |" for name, value in rows.items()), sep="\n")
    one, ten = cpu_milliseconds(catalogue, cases)
    print(f"\nCPU: {one:.2f} ms an explanation, {ten:.2f} ms for the reasons of a list")
    if error > 1e-3 or ratios.get("the first path's item", 0) < 2 or hubs > 0.05 or kinds["none"]:
        raise SystemExit("A figure is below its floor.")


if __name__ == "__main__":
    typer.run(main)
