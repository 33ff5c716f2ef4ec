"""The figures as plain text."""

from collections.abc import Iterator, Mapping

from whyrec.terminal import printable, table
from whyrec.training.evaluation.users import KS
from whyrec.training.report.figures import Clicks, Figures, Quality, Ranking, Replay
from whyrec.training.report.wording import (
    MEASURE_NAMES,
    basis_text,
    click_text,
    estimate_text,
    headline_text,
    part_name,
    replay_text,
    rule_text,
    verdict_text,
)


def figures_text(figures: Figures) -> str:
    """The figures as tables and sentences for a terminal."""
    sections = ["\n".join(map(printable, [f"Model {figures.model}", *figures.notes]))]
    if figures.replay:
        sections += [f"{headline_text(figures)}\n{replay_text(figures.replay)}"]
        sections += [_replay(figures.replay), "The other figures are without live events."]
    if figures.ranking:
        sections += _ranking_sections(figures.ranking)
    if figures.rules:
        rankers = {part_name(name): each for name, each in figures.rules.rankers.items()}
        sections.append(_qualities(f"Validation, {figures.rules.n_users:,} users", rankers))
    if figures.blocks:
        rankers = {part_name(name): each for name, each in figures.blocks.rankers.items()}
        sections.append(_qualities(f"Alone, on {figures.blocks.n_users:,} users", rankers))
    if figures.click:
        sections.append(_clicks(figures.click))
    sections += [f"{each.question}\n{each.answer}" for each in figures.comparisons.values()]
    return "\n\n".join(sections)


def _ranking_sections(ranking: Ranking) -> Iterator[str]:
    basis = f"{basis_text(ranking)} ± gives 95% confidence intervals."
    yield "\n".join([basis, verdict_text(ranking), rule_text(ranking)])
    rules = {part_name(ranking.rule): ranking.rival, part_name("popularity"): ranking.popularity}
    yield _qualities("", {"whyrec": ranking.whyrec} | rules)
    yield table(
        ["K", *MEASURE_NAMES.values()],
        [
            [str(k), *(estimate_text(ranking.whyrec.measures[f"{m}@{k}"]) for m in MEASURE_NAMES)]
            for k in KS
        ],
        ">>>>>",
    )
    groups = {f"{each.history} ({each.n_users:,} users)": each.whyrec for each in ranking.groups}
    yield _qualities("Items in history", groups)


def _replay(replay: Replay) -> str:
    rankers = {"whyrec": replay.whyrec, "Live trends": replay.rival}
    rows = [[name, *map(estimate_text, measures.values())] for name, measures in rankers.items()]
    return table(["Replay", "Recall@20", "NDCG@20"], rows, "<>>")


def _qualities(title: str, qualities: Mapping[str, Quality]) -> str:
    header = [title, "Recall@20", "NDCG@20", "Coverage"]
    if any(quality.not_liked for quality in qualities.values()):
        header.append("Not liked, yet listed")
    rows = [
        [
            name,
            estimate_text(quality.measures["recall@20"]),
            estimate_text(quality.measures["ndcg@20"]),
            f"{quality.coverage:.1%}",
            estimate_text(quality.not_liked, ".1%"),
        ][: len(header)]
        for name, quality in qualities.items()
    ]
    return table(header, rows, "<>>>>"[: len(header)])


def _clicks(click: Clicks) -> str:
    groups = {"All users": click.all_users, "Users with a training like": click.users_with_a_like}
    rows = [
        [name, f"{each.n_rows:,}", *(f"{x:.4f}" for x in (each.auc, each.accuracy, each.log_loss))]
        for name, each in groups.items()
        if each
    ]
    header = ["Click prediction", "Rows", "AUC", "Accuracy", "Log loss"]
    return f"{table(header, rows, '<>>>>')}\n{click_text(click)}"
