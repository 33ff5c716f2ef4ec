"""A small search on validation: one setting at a time, along a ladder of values."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

LEAST_GAIN = 1.002
"""A move must gain this much, so that noise seldom pulls a setting away from its default."""


def coordinate_search(
    start: Mapping[str, float],
    ladders: Mapping[str, Sequence[float]],
    judge: Callable[[dict[str, float]], float],
    n_rounds: int = 1,
    least_gain: float = LEAST_GAIN,
) -> dict[str, float]:
    """From `start`, move each setting along its ladder for as long as `judge` rises."""
    best = dict(start)

    @cache
    def quality(*values: float) -> float:
        return judge(dict(zip(start, values, strict=True)))

    for name, ladder in list(ladders.items()) * n_rounds:
        first = ladder.index(best[name])
        for way in (ladder[first + 1 :], ladder[:first][::-1]):
            for value in way:
                trial = {**best, name: value}
                if quality(*trial.values()) <= least_gain * quality(*best.values()):
                    break
                best = trial
            if best[name] != ladder[first]:
                break
    return best
