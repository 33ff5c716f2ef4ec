"""Are the reasons true? Trains models whose real causes are known, and reads their reasons.

    python -m benchmarks.explanations --work artifacts/runs --only makers,movielens
    python -m benchmarks.explanations --model ARTIFACTS      the measures that fit any model

Exits with 1 if a figure misses its floor. docs/explanations.md describes each measure.
"""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl
import typer

from benchmarks.runs import DATA, Run, print_table
from tests.support.graphs import fans_of_makers
from whyrec.explain import Explainer, Explanation, Question, Reason
from whyrec.items.catalogue import Catalogue
from whyrec.lists.options import ListOptions
from whyrec.lists.recommender import Recommender
from whyrec.score.formula import Context
from whyrec.score.scoring import Scorer
from whyrec.storage.versions import open_current
from whyrec.training.parts.paths.steps import Chains, Steps
from whyrec.training.parts.paths.tables import path_arrays, uniform_attention

N_USERS, K = 200, 10
RANDOM_RELATIONS = ["shipment", "shelf", "courier"]


class Figure(NamedTuple):
    """A share, with the least or the most that it may be."""

    name: str
    value: float
    least: float | None = None
    most: float | None = None

    @property
    def holds(self) -> bool:
        return (self.least or -np.inf) <= self.value <= (self.most or np.inf)

    def row(self) -> list[str]:
        bounds = [("at least", self.least), ("at most", self.most)]
        floor = "".join(f"{words} {100 * bound:g}%" for words, bound in bounds if bound)
        return [self.name, f"{100 * self.value:.3g}%", floor + " MISSED" * (not self.holds)]


class Sample:
    """The top ten of some trained users, with each list's reasons and each item's explanation."""

    def __init__(self, artifacts: Path) -> None:
        self.artifacts, self.catalogue = artifacts, Catalogue(open_current(artifacts))
        bundle, recommender = self.catalogue.bundle, Recommender(self.catalogue)
        self.explainer = Explainer(self.catalogue)
        eligible = np.flatnonzero(np.diff(bundle.histories.offsets) >= 2)
        self.questions: list[Question] = []
        self.scores: list[float] = []
        self.lists: list[list[Reason]] = []
        self.list_seconds = 0.0
        for user in np.random.default_rng(0).permutation(eligible)[:N_USERS].tolist():
            user_id, history = bundle.users[user], bundle.histories[user]
            ranked = recommender.recommend(history, ListOptions(k=K))
            self.questions += [Question(user_id, history, item) for item in ranked.items.tolist()]
            self.scores += ranked.scores.tolist()
            started = time.process_time()
            self.lists.append(self.explainer.best_reasons(user_id, history, ranked.items))
            self.list_seconds += time.process_time() - started
        started = time.process_time()
        self.answers = [self.explainer.explain(*question) for question in self.questions]
        self.answer_seconds = time.process_time() - started

    def citing(self, is_wanted: Callable[[str], bool]) -> float:
        """The share of the lists' reasons that are a fact whose last value is wanted."""
        reasons = [reason for reasons in self.lists for reason in reasons]
        facts = [reason["nodes"][-2]["id"] or "" for reason in reasons if reason["kind"] == "fact"]
        return sum(map(is_wanted, facts)) / len(reasons)

    def paths_share(self) -> float:
        """Of what the listed items score above `base`."""
        shares = [answer["shares"] for answer in self.answers]
        above_base = sum(self.scores) - sum(share["base"] for share in shares)
        return sum(share.get("paths", 0) for share in shares) / above_base


def sum_error(answer: Explanation, listed_score: float) -> float:
    shares = answer["shares"]
    by_item = sum(entry["contribution"] for entry in answer["because"]) + answer["rest"]
    by_fact = sum(fact["contribution"] for fact in answer["facts"])
    total = sum(shares.values())
    sums = by_item + shares["popularity"] + shares["base"], total - shares.get("paths", 0) + by_fact
    return max(abs(each / listed_score - 1) for each in (total, *sums))


def cut_errors(sample: Sample) -> Iterator[float]:
    """How far the score's fall is from each item's largest fact, as a share of that fact.

    A float32 score cannot show a fall of less than a thousandth of itself to three digits.
    """
    catalogue, scorer = sample.catalogue, sample.catalogue.scorer
    for question, answer in zip(sample.questions, sample.answers, strict=True):
        for fact in answer["facts"][:1]:
            if fact["tail"] is not None and fact["contribution"] > 1e-3 * abs(answer["score"]):
                cut = Context(catalogue.resolve_facts([(fact["relation"], fact["tail"])]))
                queries = scorer.query(question.history), scorer.query(question.history, cut)
                whole, less = (scorer.scores(q, np.array([question.item]))[0] for q in queries)
                yield abs(float(whole - less) / fact["contribution"] - 1)


def changed_by_uniform_attention(sample: Sample) -> float:
    """The share of first paths that differ once the attention, and nothing else, is uniform.

    The term is scaled to keep its share of the score, so that only the routes are compared.
    """
    bundle = open_current(sample.artifacts)
    trained, n_likes = bundle.scorer, np.diff(bundle.likers.offsets).astype(np.float32)
    steps = Steps.of(bundle.graph, trained.n_items)
    arrays = path_arrays(bundle.graph, steps, Chains.of(steps), uniform_attention(steps), n_likes)

    def answers(scale: float) -> list[Explanation]:
        term = trained.blend.terms["paths"]
        term = term.model_copy(update={"weights": [scale * weight for weight in term.weights]})
        blend = trained.blend.model_copy(update={"terms": {**trained.blend.terms, "paths": term}})
        bundle.scorer = Scorer(blend, trained.vectors, {**trained.arrays, "paths": arrays})
        explainer = Explainer(Catalogue(bundle))
        return [explainer.explain(*question) for question in sample.questions]

    def total(found: list[Explanation]) -> float:
        return sum(answer["shares"]["paths"] for answer in found)

    pairs = zip(sample.answers, answers(total(sample.answers) / total(answers(1))), strict=True)
    firsts = [[[path["nodes"] for path in one["paths"][:1]] for one in pair] for pair in pairs]
    return float(np.mean([before != after for before, after in firsts if before]))


def repetitions(sample: Sample) -> Iterator[tuple[bool, bool]]:
    """For each list, whether half of its paths start at one item, and whether that was needless.

    It was if the count would fall under half without the entries to which an item that the list
    cites at most twice adds at least half as much.
    """
    answers = iter(sample.answers)
    for reasons in sample.lists:
        starts = [reason["nodes"][1]["id"] if reason["nodes"] else None for reason in reasons]
        counts, n_without_rival = Counter(filter(None, starts)), 0
        [(usual, n_cited)] = counts.most_common(1) or [("", 0)]
        for start, answer in zip(starts, answers, strict=False):
            adds = {entry["item"]: entry["contribution"] for entry in answer["because"]}
            rival = max((amount for item, amount in adds.items() if counts[item] <= 2), default=0)
            n_without_rival += start == usual and 2 * rival < adds[usual]
        yield 2 * n_cited >= K, 2 * n_cited >= K > 2 * n_without_rival


def any_model(sample: Sample, name: str) -> Iterator[Figure]:
    errors = map(sum_error, sample.answers, sample.scores)
    yield Figure(f"{name}: largest error of a sum", max(errors), most=1e-3)
    if cuts := list(cut_errors(sample)):
        yield Figure(f"{name}: largest error of a cut", max(cuts), most=1e-3)
    kinds = Counter(reason["kind"] for reasons in sample.lists for reason in reasons)
    for kind, count in kinds.most_common():
        yield Figure(f"{name}: reasons of kind `{kind}`", count / kinds.total())
    is_repetitive, is_needless = np.mean(list(repetitions(sample)), axis=0).tolist()
    yield Figure(f"{name}: lists that cite one item for half their entries", is_repetitive)
    yield Figure(f"{name}: the same, where others add half as much", is_needless)
    one, ten = sample.answer_seconds / len(sample.answers), sample.list_seconds / len(sample.lists)
    print(f"{name}: {one * 1e3:.2f} CPU ms an explanation, {ten * 1e3:.2f} for a list's reasons")


def trained(data: Path, work: Path, name: str, *flags: str) -> Run:
    run = Run(data, flags, 0, work / f"{name}-0")
    run.result()
    return run


def makers(work: Path) -> Iterator[Figure]:
    """Simulated fans, with the noise under relations of its own and then under the makers'."""
    cases = {"makers": (1, 2, 3), "makers-one-relation": (0, 0, 0)}
    for name, noise_relations in cases.items():
        rows, facts, noise = fans_of_makers(noise_relations=noise_relations)
        (data := work / f"{name}-data").mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"user": rows.users, "item": rows.items}).write_csv(data / "interactions.csv")
        relations = np.array(["maker", *RANDOM_RELATIONS])[facts[:, 1]]
        tails = [f"v{node}" for node in facts[:, 2]]
        table = pl.DataFrame({"head": facts[:, 0], "relation": relations, "tail": tails})
        table.write_csv(data / "kg.csv")
        sample = Sample(trained(data, work, name).artifacts)
        real = {f"v{node}" for node in range(noise)}
        on_maker, on_any = sample.citing(real.__contains__), sample.citing(bool)
        yield Figure(f"{name}: reasons that cite the maker", on_maker, least=0.9)
        yield Figure(f"{name}: reasons that cite noise", on_any - on_maker, most=0.02)


def movielens_with_noise(work: Path) -> Iterator[Figure]:
    data = shutil.copytree(
        DATA / "movielens",
        work / "random-facts-data",
        dirs_exist_ok=True,
        copy_function=shutil.copyfile,
    )
    films, rng = pl.read_csv(data / "movies.csv")["movieId"], np.random.default_rng(0)
    with (data / "kg.csv").open("a") as file:
        for relation in RANDOM_RELATIONS:
            for place, film in enumerate(rng.permutation(films)):
                print(film, relation, f"{relation} {place // 20}", sep=",", file=file)
    sample, name = Sample(trained(data, work, "random-facts").artifacts), "MovieLens with noise"
    on_noise = sample.citing(lambda value: value.split()[0] in RANDOM_RELATIONS)
    yield Figure(f"{name}: reasons that cite noise", on_noise, most=0.003)
    yield Figure(f"{name}: reasons that cite any fact", sample.citing(bool), least=0.3)


def movielens(work: Path) -> Iterator[Figure]:
    sample = Sample(trained(DATA / "movielens", work, "time-on").artifacts)
    changed = changed_by_uniform_attention(sample)
    yield Figure("MovieLens: first paths that change under uniform attention", changed, least=0.25)
    yield Figure("MovieLens: paths' share above base", sample.paths_share())
    yield from any_model(sample, "MovieLens")


def beauty(work: Path) -> Iterator[Figure]:
    run = trained(DATA / "beauty", work, "beauty")
    sample = Sample(run.artifacts)
    yield Figure("beauty: paths' share above base", sample.paths_share(), least=0.25)
    yield from any_model(sample, "beauty")
    uniform = trained(DATA / "beauty", work, "beauty-uniform", "--set", "kgat.attention=false")
    ours, theirs = (one.result()["metrics"]["test"]["ndcg@20"] for one in (run, uniform))
    yield Figure("beauty: NDCG lost with kgat.attention=false", 1 - theirs / ours, least=0.01)


CASES = {"makers": makers, "noise": movielens_with_noise, "movielens": movielens, "beauty": beauty}


def main(
    work: Annotated[Path, typer.Option(help="Keeps and reuses runs.")] = Path("artifacts/runs"),
    only: Annotated[str, typer.Option(help="Cases, with commas.")] = ",".join(CASES),
    model: Annotated[Path | None, typer.Option(help="Measure this artifacts folder.")] = None,
) -> None:
    if unknown := set(only.split(",")) - CASES.keys():
        raise typer.BadParameter(f"{', '.join(unknown)}: choose among {', '.join(CASES)}.")
    if model is None:
        figures = [figure for case in only.split(",") for figure in CASES[case](work)]
    else:
        sample = Sample(model)
        figures = [
            Figure("Paths' share above base", sample.paths_share()),
            *any_model(sample, model.name),
        ]
    print_table("Explanations", ["Measure", "Result", "Floor"], [one.row() for one in figures])
    if not all(figure.holds for figure in figures):
        raise SystemExit("A figure misses its floor.")


if __name__ == "__main__":
    typer.run(main)
