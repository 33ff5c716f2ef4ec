"""Weighing the parts of the score on validation.

Each validation user's best items under the current weights become candidates. The weights are
then fitted so that the held-out likes among the candidates come first. A weight may vary with the
length of the history, and each component gets a popularity exponent, which leans it toward or away
from popular items. A preferred term, such as paths, then gets as much weight as it can have without
a measurable loss.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import TypeVar

import numpy as np
import torch
from scipy import optimize
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from whyrec.arrays import Floats
from whyrec.score.blend import LENGTH_KNOTS
from whyrec.score.formula import EPSILON
from whyrec.training.evaluation.metrics import K
from whyrec.training.fitting.assembly import Weights
from whyrec.training.fitting.components import Candidates, Components, histories_of
from whyrec.training.fitting.short_histories import following_short_histories
from whyrec.training.parts.popularity import list_quality
from whyrec.training.settings import BlendSettings
from whyrec.training.tensors.blocks import spread
from whyrec.training.tensors.validation import Validation

N_CANDIDATES = 150
LEAST_WEIGHT = 0.03
BLEND_USERS = 8000
LEAST_USERS = 20
PRIOR = 0.2
N_ITERATIONS = 40
FIRST_TERM_WEIGHT, FIRST_TRIED_WEIGHT = 0.1, 0.2
PREFERENCES = [0, 0.15, 0.4, 1, 1.6, 2.5, 4]
"""The least weights that are tried for a preferred term, relative to the blocks' together."""
MOST_LOSS, HOPELESS_LOSS = 0.005, 0.03

Trial = TypeVar("Trial")


def choose_weights(components: Components, settings: BlendSettings) -> Weights:
    """The weights to serve: fitted on validation, or even where there is too little of it."""
    even, validation = even_weights(components), components.task.validation
    users = None if validation is None else validation.with_history(BLEND_USERS)
    has_nothing_to_weigh = len(even.exponents) <= 1 and not settings.popularity
    if users is None or len(users) < LEAST_USERS or has_nothing_to_weigh:
        return even
    terms = list(components.learned.terms.values())
    is_preferred = even.tried.new_tensor([term.is_preferred for term in terms])
    candidates = components.best_candidates(even, users, N_CANDIDATES)
    first = _fit_weights(components, even, candidates, users, settings)
    # The candidates must hold the best items of every blend that is compared on them.
    raised = first.terms + is_preferred * _block_level(first.blocks / even.blocks)
    candidates = components.best_candidates(replace(first, terms=raised), users, N_CANDIDATES)

    def fit(preference: float) -> Weights:
        return _fit_weights(components, even, candidates, users, settings, preference)

    def quality(trial: Weights) -> Floats:
        scores = components.scores(trial, candidates).masked_fill(candidates.items < 0, -torch.inf)
        return users.quality(candidates.items.gather(1, scores.argsort(dim=1, descending=True)))

    weights = last_within_noise(map(fit, PREFERENCES if is_preferred.any() else [0]), quality)
    # A fit sees only its candidates, and can overshoot by lifting items that are not among them.
    of_all_items = users.quality(components.best_candidates(weights, users, K).items)
    if of_all_items.mean() < (1 - HOPELESS_LOSS) * quality(first).mean():
        weights = first
    for number, term in enumerate(terms):
        if not term.is_preferred:
            # A term costs time in every request, so a tie goes to the blend without it.
            without = replace(weights, terms=weights.terms.clone())
            without.terms[:, number] = 0
            weights = max([without, weights], key=lambda trial: quality(trial).mean())
    weights = _unless_one_part_wins(components, weights, even, quality(weights), users, settings)
    return following_short_histories(components, weights, users) if settings.by_length else weights


def last_within_noise(trials: Iterable[Trial], quality: Callable[[Trial], Floats]) -> Trial:
    """The last of `trials` that is not measurably worse than the best of them.

    `quality` gives one figure for each user. A loss is measurable if it exceeds its standard error,
    or `MOST_LOSS` of the best figure, since with few users a real loss can hide in the noise. No
    more trials are taken once one is far below the best.
    """
    tried: list[tuple[Trial, Floats]] = []
    for trial in trials:
        tried.append((trial, quality(trial)))
        best = max((achieved for _, achieved in tried), key=lambda each: float(each.mean()))
        if tried[-1][1].mean() < (1 - HOPELESS_LOSS) * best.mean():
            break

    def is_close(achieved: Floats) -> bool:
        losses = best - achieved
        noise = losses.std() / len(losses) ** 0.5
        return bool(losses.mean() <= min(noise, MOST_LOSS * best.mean()))

    return next(trial for trial, achieved in reversed(tried) if is_close(achieved))


def _block_level(relative_weights: Tensor) -> Tensor:
    """The blocks' mean weight at each knot, relative to even weights: `[n_knots, 1]`."""
    return relative_weights.mean(1, keepdim=True).nan_to_num(1.0)


def even_weights(components: Components) -> Weights:
    """Weights under which each block spreads a user's best items equally. Needs no validation."""
    learned, task = components.learned, components.task
    rows = task.feedback.edges.filled_rows
    sample = task.feedback.of_rows(rows[:: max(len(rows) // 128, 1)][:128])
    scores, _ = components.of_all_items(histories_of(task.rows, sample))
    spreads = [spread(each, sample) for each in scores]
    scales = components.log_popularity.new_tensor([1 / s if s > 1e-9 else 1 for s in spreads])
    n_knots, n_blocks = len(LENGTH_KNOTS) - 1, len(learned.blocks)
    blocks = scales[:n_blocks] / max(n_blocks, 1)
    popularity = scales.new_zeros(n_knots, len(learned.popularity))
    popularity[:, 0] = blocks @ _bias_slopes(components)
    return Weights(
        blocks.repeat(n_knots, 1),
        popularity,
        scales.new_full((n_knots, len(learned.terms)), FIRST_TERM_WEIGHT),
        scales.new_full((len(learned.terms),), FIRST_TRIED_WEIGHT),
        scales[n_blocks:],
        torch.zeros_like(scales),
    )


def _fit_weights(
    components: Components,
    even: Weights,
    candidates: Candidates,
    users: Validation,
    settings: BlendSettings,
    preference: float = 0.0,
) -> Weights:
    """Maximise the likelihood of the held-out likes among the candidates, staying near `even`.

    A preferred term spreads a user's best items at least `preference` times as far as the blocks.
    """
    hits = users.hits(candidates.items).float()
    rows = hits.sum(1).nonzero().squeeze(1)
    hits = hits[rows] / users.targets.edges.degrees[rows, None]
    hits, candidates = hits / hits.sum().clamp_min(EPSILON), candidates.of_rows(rows)
    missing = torch.where(candidates.items < 0, -1e4, 0.0)
    free = {f.name: torch.zeros_like(getattr(even, f.name)).requires_grad_() for f in fields(even)}
    free_level = even.tried.new_zeros((), requires_grad=True)
    terms = list(components.learned.terms.values())
    can_merge = [terms[number].merge is not None for number in components.term_of_table]
    is_preferred = even.tried.new_tensor([term.is_preferred for term in terms])
    has_exponent = even.tried.new_tensor([True] * even.blocks.shape[1] + can_merge)

    def by_knot(move: Tensor) -> Tensor:
        """The first row applies at every length; the others are steps from knot to knot."""
        steps = functional.pad(move[1:].cumsum(0), (0, 0, 1, 0)) * 0.7 * settings.by_length
        return move[0] + steps - steps.mean(0)

    def current() -> Weights:
        moves = {name: _bounded(value) for name, value in free.items()}
        level = _bounded(free_level).exp()
        blocks = LEAST_WEIGHT + by_knot(moves["blocks"]).exp()
        popularity = even.popularity + 0.5 * by_knot(moves["popularity"])
        least = preference * is_preferred * _block_level(blocks)
        return Weights(
            level * even.blocks * blocks,
            level * popularity * settings.popularity,
            level * (least + even.terms * by_knot(moves["terms"]).exp()),
            even.tried + 0.5 * moves["tried"],
            even.tables * (moves["tables"] * has_exponent[even.blocks.shape[1] :]).exp(),
            0.2 * moves["exponents"] * has_exponent * settings.popularity,
        )

    def loss() -> Tensor:
        scores = components.scores(current(), candidates) + missing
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


def _unless_one_part_wins(
    components: Components,
    weights: Weights,
    even: Weights,
    quality: Floats,
    users: Validation,
    settings: BlendSettings,
) -> Weights:
    """`weights`, or ones led by a block or by popularity if that alone is better beyond noise."""
    learned, users = components.learned, users.for_search()  # the first of the users
    achieved = quality[: len(users)]
    alone = [users.evaluate(block) for block in learned.blocks.values()]
    if settings.popularity:
        alone.append(list_quality(learned.popularity["likes"], users))
    # Half a standard error of one figure is about one of the difference between two close ones.
    if max(alone, default=0) <= achieved.mean() + achieved.std() / len(achieved) ** 0.5 / 2:
        return weights
    winner = int(np.argmax(alone))
    blocks, popularity = LEAST_WEIGHT * even.blocks, torch.zeros_like(even.popularity)
    if winner == len(learned.blocks):
        popularity[:, 0] = 3
    else:
        blocks[:, winner] = even.blocks[:, winner] * len(learned.blocks)
        popularity[:, 0] = blocks[:, winner] * _bias_slopes(components)[winner]
    is_kept = even.tried.new_tensor([term.is_preferred for term in learned.terms.values()])
    return replace(even, blocks=blocks, popularity=popularity, terms=even.terms * is_kept)


def _bias_slopes(components: Components) -> Tensor:
    """Each block's own item bias, as a weight for the `likes` column."""
    centred = components.log_popularity - components.log_popularity.mean()
    biases = [block.bias for block in components.learned.blocks.values()]
    slopes = centred.new_tensor([0 if bias is None else float(bias @ centred) for bias in biases])
    return slopes / (centred @ centred + EPSILON)
