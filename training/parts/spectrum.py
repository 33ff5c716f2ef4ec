"""The spectrum: a block made of the top singular vectors of the feedback, in closed form.

X = likes + c * tried items, with one more row per entity
V, s = the top right singular vectors and squared values of  row degree^-a X column degree^-b
history_j = degree_j^-b V_j s / (s + lambda s_6)        item_i = degree_i^g V_i
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from torch import Tensor

from whyrec.training.coordinate_search import coordinate_search
from whyrec.training.parts.base import FitContext, Learned
from whyrec.training.settings import SpectrumSettings
from whyrec.training.tensors.blocks import BlockVectors, spread
from whyrec.training.tensors.sparse import Edges
from whyrec.training.tensors.svd import top_singular
from whyrec.training.tensors.task import Task

N_ROUNDS = 3
GRID: dict[str, list[float]] = {
    "popularity": [-0.5, 0, 0.25, 0.5, 1, 2, 4],
    "tried_weight": [-0.5, -0.2, 0, 0.25, 0.5, 0.8, 1.2],
    "negative_weight": [-0.3, 0, 0.25, 0.5, 0.8, 1],
    "shrinkage": [0.03, 0.1, 0.3, 1.0, 3, 10],
    "key_exponent": [-0.5, 0, 0.25, 0.5, 0.75, 1, 1.3],
    "rank": [16, 32, 64, 128, 256],
    "fact_weight": [0, 0.25, 0.5, 0.8, 1.2],
    "user_exponent": [0.15, 0.25, 0.35, 0.45, 0.55],
    "item_exponent": [0.1, 0.2, 0.3, 0.4, 0.5],
}
WIDE_RANKS = [256, 512, 1024]
LEAST_WIDE_GAIN = 1.015
"""Width costs time in every request, so it must gain more than other settings."""
FACTOR_SETTINGS = {"negative_weight", "fact_weight", "user_exponent", "item_exponent"}


@dataclass(frozen=True)
class Factors:
    """Squared singular values `[rank]`, vectors `[n_items, rank]` and degrees `[n_items, 1]`."""

    squares: Tensor
    vectors: Tensor
    degrees: Tensor


def fit(context: FitContext) -> Learned:
    """The `spectrum` block, unless it is switched off."""
    if not (settings := context.settings.spectrum).enabled:
        return Learned()
    return Learned(blocks={"spectrum": spectrum_block(factorise(context.task, settings), settings)})


def factorise(task: Task, settings: SpectrumSettings) -> Factors:
    """The truncated singular value decomposition of the task's scaled matrix X."""
    feedback, facts, edges = task.feedback, task.fact_rows, task.feedback.edges
    rank = max(settings.rank, WIDE_RANKS[0])  # spare directions make the leading ones converge
    values = feedback.signed(feedback.weights.new_full((), settings.negative_weight))
    if facts and settings.fact_weight:
        rows = torch.cat([edges.rows, facts.rows + edges.n_rows])
        columns = torch.cat([edges.columns, facts.columns])
        edges = Edges(rows, columns, edges.n_rows + facts.n_rows, edges.n_columns)
        values = torch.cat([values, values.new_full((len(facts),), settings.fact_weight)])
    row_degrees, degrees = edges.row_sums(values.abs()) + 2, edges.column_sums(values.abs()) + 2
    values = values * row_degrees.pow(-settings.user_exponent)[edges.rows]
    values = values * degrees.pow(-settings.item_exponent)[edges.columns]
    return Factors(*top_singular(edges, values, rank, N_ROUNDS), degrees[:, None])


def spectrum_block(factors: Factors, settings: SpectrumSettings) -> BlockVectors:
    """The item embeddings and history vectors that the settings make of a decomposition."""
    squares, vectors = factors.squares[: settings.rank], factors.vectors[:, : settings.rank]
    knee = settings.shrinkage * squares[min(5, len(squares) - 1)]
    history = (
        vectors * factors.degrees**-settings.item_exponent * (squares / (squares + knee + 1e-9))
    )
    items = vectors * factors.degrees ** (settings.key_exponent * settings.item_exponent)
    return BlockVectors(items, history, items.new_full((), settings.tried_weight))


def choose_spectrum(task: Task, given: SpectrumSettings) -> SpectrumSettings:
    """Search the settings that were not given. Popularity takes part, as it will in the blend."""
    if task.validation is None or not (users := task.validation.for_search()):
        return given
    grid = {name: values for name, values in GRID.items() if name not in given.model_fields_set}
    unused = ["fact_weight"] * (not len(task.fact_rows))
    unused += ["negative_weight", "tried_weight"] * (not task.feedback.is_tried.any())
    grid = {name: values for name, values in grid.items() if name not in unused}
    if grid.keys() == {"popularity"}:
        return given
    popularity, sample = task.feedback.likes.item_counts.log1p(), users.with_history(128).history

    @lru_cache(maxsize=3)
    def factors(settings: SpectrumSettings) -> Factors:
        torch.manual_seed(0)  # so that two settings differ by more than their random start
        return factorise(task, settings)

    def with_values(values: dict[str, float]) -> SpectrumSettings:
        return given.model_copy(update={k: v for k, v in values.items() if k != "popularity"})

    def evaluate(values: dict[str, float]) -> float:
        settings = with_values(values)
        needed = settings.model_dump(include=FACTOR_SETTINGS) | {"rank": max(settings.rank, 256)}
        block = spectrum_block(factors(SpectrumSettings(**needed)), settings)
        unit = spread(block.user_vectors(sample) @ block.item_embeddings.T, sample)
        return users.evaluate(replace(block, bias=values["popularity"] * unit * popularity))

    start = {name: getattr(given, name, 0) for name in grid}
    best = coordinate_search(start, grid, evaluate, n_rounds=2)
    if best.get("rank") == WIDE_RANKS[0]:
        best = coordinate_search(best, {"rank": WIDE_RANKS}, evaluate, least_gain=LEAST_WIDE_GAIN)
    return with_values(best)
