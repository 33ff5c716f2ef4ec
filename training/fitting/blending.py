"""Weighing the parts of the score on validation.

Each validation user's best items under the current weights become candidates. The weights are
then fitted so that the held-out likes among them come first. They may vary with the length of the
history, and each part's keys may be tilted toward or away from popular items.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from scipy import optimize
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from whyrec.arrays import Floats
from whyrec.score.blend import LENGTH_KNOTS
from whyrec.score.formula import EPSILON, knot_mix
from whyrec.training.closed_form.neighbours import Neighbours
from whyrec.training.closed_form.popularity import list_quality
from whyrec.training.settings import BlendSettings
from whyrec.training.tensors.blocks import BlockVectors, spread
from whyrec.training.tensors.feedback import Feedback
from whyrec.training.tensors.task import Task
from whyrec.training.tensors.validation import Validation

N_CANDIDATES = 150
LEAST_WEIGHT = 0.03
BLEND_USERS = 8000
LEAST_USERS = 20
PRIOR = 0.2
N_ITERATIONS = 40


@dataclass(frozen=True)
class Parts:
    """Everything that scores. A *term* is a block or a table of neighbours, in that order."""

    blocks: dict[str, BlockVectors]
    neighbours: dict[str, Neighbours]
    popularity: dict[str, Tensor]
    renown: Tensor
    """`[n_items]`, the centred log popularity by which terms are tilted."""

    @property
    def n_terms(self) -> int:
        return len(self.blocks) + len(self.neighbours)


@dataclass(frozen=True)
class Weights:
    """Rows are the length knots after zero.

    blocks: `[n_knots, n_blocks]`. popularity: `[n_knots, n_columns]`. The tables of neighbours
    share `neighbours: [n_knots, 1]` and `tried: []`, a tried item's factor, and each has its entry
    of `tables`. tilts: `[n_terms]`; a term's score for item i is times exp(tilt * renown_i).
    """

    blocks: Tensor
    popularity: Tensor
    neighbours: Tensor
    tables: Tensor
    tried: Tensor
    tilts: Tensor

    def item_factors(self, renown: Tensor) -> Tensor:
        """Each term's factor for each item: from `[...]` to `[n_terms, ...]`."""
        return (self.tilts.view(-1, *[1] * renown.dim()) * renown).exp()

    def of_terms(self, mix: Tensor) -> Tensor:
        """Each user's weight for each term: from `[n, n_knots]` to `[n, n_terms]`."""
        return torch.cat([mix @ self.blocks, mix @ self.neighbours * self.tables], 1)

    def scores(self, candidates: "Candidates") -> Tensor:
        # A term at a time, so that the arrays stay in the processor's cache.
        scores = ((candidates.mix @ self.popularity)[:, None] @ candidates.popularity).squeeze(1)
        tried = dict(enumerate(candidates.tried_terms, self.blocks.shape[1]))
        weights = self.of_terms(candidates.mix).T[:, :, None]
        for number, (term, weight, tilt) in enumerate(
            zip(candidates.terms, weights, self.tilts, strict=True)
        ):
            if number in tried:
                term = term + self.tried * tried[number]
            scores = scores + weight * (term * (tilt * candidates.renown).exp())
        return scores


@dataclass(frozen=True)
class Candidates:
    """For n users and c items each: `terms: [n_terms, n, c]`, `popularity: [n, n_columns, c]`,
    `mix: [n, n_knots]`, and `items` and `renown: [n, c]`. `tried_terms: [n_tables, n, c]` has
    what tried items add through each table of neighbours, and is empty if there are none."""

    items: Tensor
    terms: Tensor
    tried_terms: Tensor
    popularity: Tensor
    renown: Tensor
    mix: Tensor


@torch.no_grad()
def best_candidates(parts: Parts, weights: Weights, validation: Validation, k: int) -> Candidates:
    history, n_blocks = validation.history, len(parts.blocks)
    mixes = np.array([knot_mix(max(n, 1))[1:] for n in range(LENGTH_KNOTS[-1] + 1)], np.float32)
    mix = parts.renown.new_tensor(mixes)[history.edges.degrees.clamp_max(LENGTH_KNOTS[-1])]
    term_weights = weights.of_terms(mix)
    tilts = weights.item_factors(parts.renown)
    users = [block.user_vectors(history) for block in parts.blocks.values()]
    popularity = torch.stack(list(parts.popularity.values()))
    found, has_tried = [], not history.is_like.all()
    for rows in validation.chunks():
        own = history.of_rows(torch.arange(rows.start, rows.stop, device=mix.device))
        terms = [
            u[rows] @ b.item_embeddings.T for u, b in zip(users, parts.blocks.values(), strict=True)
        ]
        terms += [_boosts(table, own, own.is_like) for table in parts.neighbours.values()]
        tried = [
            _boosts(table, own, ~own.is_like) for table in parts.neighbours.values() if has_tried
        ]
        scores = mix[rows] @ weights.popularity @ popularity
        for number, term in enumerate(terms):
            if tried and number >= n_blocks:
                term = term + weights.tried * tried[number - n_blocks]
            scores.addcmul_(term * tilts[number], term_weights[rows, number, None])
        items = validation.best_items(scores, rows, k)
        places = items.clamp_min(0)
        found.append((items, torch.stack([term.gather(1, places) for term in (*terms, *tried)])))
    items = torch.cat([items for items, _ in found])
    picked = torch.cat([picked for _, picked in found], 1)
    return Candidates(
        items,
        picked[: parts.n_terms],
        picked[parts.n_terms :],
        popularity[:, items].transpose(0, 1),
        parts.renown[items],
        mix,
    )


def _boosts(table: Neighbours, history: Feedback, keep: Tensor) -> Tensor:
    norms = history.edges.row_sums(history.weights.square()).sqrt().clamp_min(EPSILON)
    kept = history.where(keep)
    return table.boosts(kept.edges, kept.weights / norms[kept.edges.rows])


def even_weights(parts: Parts, history: Feedback) -> Weights:
    """Weights under which each block spreads a user's best items equally. Needs no validation."""
    rows = history.edges.filled_rows
    history = history.of_rows(rows[:: max(len(rows) // 128, 1)][:128])
    terms = [b.user_vectors(history) @ b.item_embeddings.T for b in parts.blocks.values()]
    terms += [_boosts(table, history, history.is_like) for table in parts.neighbours.values()]
    spreads = [spread(term, history) for term in terms]
    scales = parts.renown.new_tensor([1 / unit if unit > 1e-9 else 1 for unit in spreads])
    n_knots, n_blocks = len(LENGTH_KNOTS) - 1, len(parts.blocks)
    blocks = scales[:n_blocks] / n_blocks
    popularity = scales.new_zeros(n_knots, len(parts.popularity))
    popularity[:, 0] = blocks @ _bias_slopes(parts)
    return Weights(
        blocks.repeat(n_knots, 1),
        popularity,
        scales.new_full((n_knots, 1), 0.1),
        scales[n_blocks:],
        scales.new_tensor(0.2),
        torch.zeros_like(scales),
    )


def fit_weights(
    even: Weights, candidates: Candidates, validation: Validation, settings: BlendSettings
) -> Weights:
    """Maximise the likelihood of the held-out likes among the candidates, near `even`."""
    hits = validation.hits(candidates.items).float()
    rows = hits.sum(1).nonzero().squeeze(1)
    hits = hits[rows] / validation.targets.edges.degrees[rows, None]
    hits = hits / hits.sum().clamp_min(EPSILON)
    candidates = Candidates(
        candidates.items[rows],
        candidates.terms[:, rows],
        candidates.tried_terms[:, rows],
        candidates.popularity[rows],
        candidates.renown[rows],
        candidates.mix[rows],
    )
    missing = torch.where(candidates.items < 0, -1e4, 0.0)
    free = {f.name: torch.zeros_like(getattr(even, f.name)).requires_grad_() for f in fields(even)}
    free_level = even.tried.new_zeros((), requires_grad=True)

    def by_knot(move: Tensor) -> Tensor:
        """The first row applies at every length; the others are steps from knot to knot."""
        steps = functional.pad(move[1:].cumsum(0), (0, 0, 1, 0)) * 0.7 * settings.by_length
        return move[0] + steps - steps.mean(0)

    def current() -> Weights:
        moves = {name: _bounded(value) for name, value in free.items()}
        level = _bounded(free_level).exp()
        blocks = LEAST_WEIGHT + by_knot(moves["blocks"]).exp()
        popularity = even.popularity + 0.5 * by_knot(moves["popularity"])
        return Weights(
            level * even.blocks * blocks,
            level * popularity * settings.popularity,
            level * even.neighbours * by_knot(moves["neighbours"]).exp(),
            even.tables * moves["tables"].exp(),
            even.tried + 0.5 * moves["tried"],
            0.2 * moves["tilts"] * settings.popularity,
        )

    def loss() -> Tensor:
        scores = current().scores(candidates) + missing
        distance = torch.cat([value.flatten() for value in free.values()]).square().sum()
        return PRIOR * distance / max(len(rows), 1) - (hits * scores.log_softmax(1)).sum()

    _minimise(loss, [free_level, *free.values()])
    with torch.no_grad():
        return current()


def _minimise(loss: Callable[[], Tensor], parameters: list[Tensor]) -> None:
    """By SciPy's L-BFGS, since torch's imports the compiler, which takes longer than the fit."""

    def move_to(point: Floats) -> None:
        vector_to_parameters(parameters[0].new_tensor(point), parameters)

    def value_and_slope(point: Floats) -> tuple[float, Floats]:
        move_to(point)
        value = loss()
        slopes = torch.autograd.grad(value, parameters, materialize_grads=True)
        return value.item(), torch.cat([slope.flatten() for slope in slopes]).double().cpu().numpy()

    start = parameters_to_vector(parameters).detach().double().cpu().numpy()
    found = optimize.minimize(
        value_and_slope,
        start,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": N_ITERATIONS, "maxcor": N_ITERATIONS, "ftol": 1e-7, "gtol": 1e-7},
    )
    move_to(found.x)


def _bounded(value: Tensor) -> Tensor:
    """Within 5 either way, so that no line search overflows on data that is too easy."""
    return 5 * (value / 5).tanh()


def choose_weights(parts: Parts, task: Task, settings: BlendSettings) -> Weights:
    """The fitted weights, unless one block or popularity does better by itself on validation."""
    even = even_weights(parts, task.feedback)
    users = None if task.validation is None else task.validation.with_history(BLEND_USERS)
    if (
        users is None
        or len(users) < LEAST_USERS
        or (parts.n_terms == 1 and not settings.popularity)
    ):
        return even
    weights = even
    for _ in range(2):
        candidates = best_candidates(parts, weights, users, N_CANDIDATES)
        weights = fit_weights(even, candidates, users, settings)
    judges = users.for_search()  # the first of `users`

    def quality(trial: Weights) -> Floats:
        scores = trial.scores(candidates).masked_fill(candidates.items < 0, -torch.inf)
        return users.quality(candidates.items.gather(1, scores.argsort(dim=1, descending=True)))

    # The sparse term costs time in every request, so a tie goes to the blend without it.
    trials = [replace(weights, neighbours=0 * weights.neighbours), weights]
    weights = max(trials, key=lambda trial: quality(trial).mean())
    achieved = quality(weights)[: len(judges)]
    alone = [judges.evaluate(block) for block in parts.blocks.values()]
    if settings.popularity:
        alone.append(list_quality(parts.popularity["likes"], judges))
    # Half a standard error of one figure is about one of the difference between two close ones.
    if max(alone) > achieved.mean() + achieved.std() / len(achieved) ** 0.5 / 2:
        return _led_by(int(np.argmax(alone)), parts, even)
    return weights


def _led_by(winner: int, parts: Parts, even: Weights) -> Weights:
    """The least weight for all but one block or, past the last block, popularity."""
    blocks, popularity = LEAST_WEIGHT * even.blocks, torch.zeros_like(even.popularity)
    if winner == len(parts.blocks):
        popularity[:, 0] = 3
    else:
        blocks[:, winner] = even.blocks[:, winner] * len(parts.blocks)
        popularity[:, 0] = blocks[:, winner] * _bias_slopes(parts)[winner]
    return replace(even, blocks=blocks, popularity=popularity, neighbours=0 * even.neighbours)


def _bias_slopes(parts: Parts) -> Tensor:
    """Each block's bias, as a weight for the `likes` column."""
    centred = parts.renown - parts.renown.mean()
    biases = [0 * centred if b.bias is None else b.bias for b in parts.blocks.values()]
    return torch.stack(biases) @ centred / (centred @ centred + EPSILON)
