"""The report as one HTML page, with no scripts and nothing to fetch."""

from collections.abc import Iterable
from typing import Any

import jinja2

from whyrec.score.blend import LENGTH_KNOTS, Blend
from whyrec.storage.manifest import Manifest
from whyrec.training.evaluation.users import KS
from whyrec.training.report import plots, wording
from whyrec.training.report.figures import Figures, Quality, Ranking, TrainingCurve
from whyrec.training.report.plots import Chart, Series, line_chart

MODEL_SECTIONS = ("kgat", "ripple", "sigformer")


def render_page(figures: Figures, manifest: Manifest) -> str:
    """The training report, as one self-contained HTML page."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("whyrec.training.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"say": wording, "frame": plots, "widest": _widest, "KS": KS}
    environment.filters["show"] = format
    return environment.get_template("report.html").render(
        figures=figures,
        manifest=manifest,
        rank_charts=_rank_charts(figures.ranking) if figures.ranking else [],
        curve_charts={name: _curve_charts(curve) for name, curve in figures.curves.items()},
        knots=LENGTH_KNOTS,
        weights=_weights(manifest.blend),
        fading=_fading(manifest.blend),
        settings=_settings(manifest.settings),
    )


def _widest(qualities: Iterable[Quality], measure: str) -> float:
    """The value that fills a bar."""
    estimates = [quality.measures[measure] for quality in qualities]
    return max(each.value + (each.margin or 0) for each in estimates) or 1


def _rank_charts(ranking: Ranking) -> list[Chart]:
    def series(style: str, quality: Quality, measure: str) -> Series:
        points = [quality.measures[f"{measure}@{k}"] for k in KS]
        return Series(style, KS, [p.value for p in points], [p.margin or 0 for p in points])

    rankers = {"rival": ranking.rival, "ours": ranking.whyrec}
    return [
        line_chart(title, "K", [series(*each, measure) for each in rankers.items()], by_rank=True)
        for measure, title in wording.MEASURE_NAMES.items()
    ]


def _curve_charts(curve: TrainingCurve) -> list[Chart]:
    lines = {
        "Loss": Series("loss", range(1, len(curve.losses) + 1), curve.losses),
        "Validation quality": Series("ours", curve.epochs, curve.quality),
    }
    return [
        line_chart(title, "epoch", [line], marked_x=curve.best_epoch)
        for title, line in lines.items()
        if line.ys
    ]


def _weights(blend: Blend) -> dict[str, list[float]]:
    rows = {f"{wording.part_name(b.name)}, {b.width} wide": b.weights for b in blend.blocks}
    rows |= {wording.part_name(name): term.weights for name, term in blend.terms.items()}
    # With no history, only popularity scores.
    rows = {name: [0.0, *weights[1:]] for name, weights in rows.items()}
    return rows | {f"Popularity: {name}": weights for name, weights in blend.popularity.items()}


def _fading(blend: Blend) -> str:
    if blend.fade is None:
        return "Old feedback does not fade."
    half_life = wording.duration_text(blend.fade.half_life_seconds)
    return (
        f"Old feedback fades with a half-life of {half_life}, down to "
        f"{blend.fade.floor:.0%} of its weight."
    )


def _settings(settings: dict[str, Any]) -> dict[str, dict[str, str]]:
    """The sections that were in use, as text."""
    unused = set(MODEL_SECTIONS) - set(settings.get("models", ()))
    if "sigformer" in unused or not settings.get("spectrum", {}).get("enabled"):
        unused.add("spectrum")
    return {
        name: {key: str(value).lower() for key, value in section.items() if value not in (None, {})}
        for name, section in settings.items()
        if isinstance(section, dict) and name not in unused
    }
