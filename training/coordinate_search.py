"""A small search on validation: one setting at a time, along a grid of values."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

LEAST_GAIN = 1.002
"""A move must gain this much, so that noise seldom pulls a setting away from its default."""


def coordinate_search(
    start: Mapping[str, float],
    grid: Mapping[str, Sequence[float]],
    evaluate: Callable[[dict[str, float]], float],
    n_rounds: int = 1,
    least_gain: float = LEAST_GAIN,
) -> dict[str, float]:
    """The best settings found by moving each, from `start`, along its values in `grid`.

    A setting moves for as long as each step multiplies `evaluate` by more than `least_gain`.
    """
    best = dict(start)

    @cache
    def quality(*values: float) -> float:
        return evaluate(dict(zip(start, values, strict=True)))

    for name, steps in list(grid.items()) * n_rounds:
        first = steps.index(best[name])
        for way in (steps[first + 1 :], steps[:first][::-1]):
            for value in way:
                trial = {**best, name: value}
                if quality(*trial.values()) <= least_gain * quality(*best.values()):
                    break
                best = trial
            if best[name] != steps[first]:
                break
    return best
