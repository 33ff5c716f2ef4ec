"""The geometry of the report's line charts. The template draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 260, 170
LEFT, RIGHT, TOP, BOTTOM = 40, 248, 10, 134


class Series(NamedTuple):
    style: str
    xs: Sequence[float]
    ys: Sequence[float]
    margins: Sequence[float] | None = None


class Line(NamedTuple):
    style: str
    points: list[tuple[float, float, float]]
    """Each point's place, and the value that it stands for."""
    path: str
    band: str


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]
    marked_x: float | None


def round_ticks(least: float, most: float, smallest_step: float = 0) -> list[float]:
    """Three to six round values that span the range."""
    span = most - least or abs(most) or 1
    unit = 10 ** math.floor(math.log10(span / 4))
    step = max(next(unit * m for m in (1, 2, 5, 10) if unit * m >= span / 4.5), smallest_step)
    first = math.floor(least / step)
    return [n * step for n in range(first, max(math.ceil(most / step), first + 1) + 1)]


def line_chart(
    title: str,
    x_title: str,
    series: list[Series],
    *,
    by_rank: bool = False,
    marked_x: float | None = None,
) -> Chart:
    """`by_rank`: the x values are evenly spaced ticks, and the y axis starts at zero."""
    spans = [
        ((np.array(each.ys) - (each.margins or 0)), np.array(each.ys) + (each.margins or 0))
        for each in series
    ]
    least = 0 if by_rank else min(low.min() for low, _ in spans)
    y_ticks = round_ticks(least, max(high.max() for _, high in spans))
    x_ticks = list(series[0].xs) if by_rank else round_ticks(0, max(series[0].xs), 1)
    x_places = np.linspace(LEFT, RIGHT, len(x_ticks)).round(1).tolist()
    y_places = np.linspace(BOTTOM, TOP, len(y_ticks)).round(1).tolist()

    def places(xs: Sequence[float], ys: Sequence[float]) -> list[tuple[float, float]]:
        across, up = np.interp(xs, x_ticks, x_places), np.interp(ys, y_ticks, y_places)
        return list(zip(across.round(1).tolist(), up.round(1).tolist(), strict=True))

    def path(points: list[tuple[float, float]]) -> str:
        return " ".join(f"{x},{y}" for x, y in points)

    lines = []
    for each, (low, high) in zip(series, spans, strict=True):
        points = places(each.xs, each.ys)
        band = places(each.xs, low.tolist()) + places(each.xs, high.tolist())[::-1]
        valued = [(x, y, value) for (x, y), value in zip(points, each.ys, strict=True)]
        lines.append(Line(each.style, valued, path(points), path(band) if each.margins else ""))
    return Chart(
        title,
        x_title,
        [(place, f"{tick:g}") for place, tick in zip(x_places, x_ticks, strict=True)],
        [(place, f"{tick:g}") for place, tick in zip(y_places, y_ticks, strict=True)],
        lines,
        None if marked_x is None else places([marked_x], [0])[0][0],
    )
