"""The sentences and numbers that the page and the terminal share."""

from whyrec.storage.metrics import LIVE_TRENDS, RULE_NAMES
from whyrec.training.report.figures import Clicks, Estimate, Figures, Ranking, Replay

MEASURE_NAMES = {"recall": "Recall", "ndcg": "NDCG", "precision": "Precision", "f1": "F1"}
PART_NAMES = {
    "kgat": "KGAT",
    "ripple": "Ripple attention",
    "sigformer": "SIGformer",
    "spectrum": "Spectrum",
    "neighbours": "Neighbours",
    "co-liked": "Neighbours",  # its name in the figures of 0.2.0
    "sequence": "Sequence",
    "successors": "Successors",
    "paths": "Paths",
    "text": "Text",
    "blend": "The blend",
    **{rule: name[0].upper() + name[1:] for rule, name in RULE_NAMES.items()},
}
TIME_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
RULE_MEANINGS = {
    "popularity": "the most liked items",
    "recent_popularity": "the most liked items, where likes fade with a half-life of {}",
    "item_knn": "the items most often liked together with the user's, by cosine",
    "own_orders": "the items that the user has ordered most often",
}


def part_name(name: str) -> str:
    """How the report writes the name of a part of the score, or of a simple rule."""
    return PART_NAMES.get(name, name)


def estimate_text(estimate: Estimate | None, form: str = ".4f") -> str:
    """A value and its margin, such as `0.1234 ±0.0056`, or a dash for none."""
    if estimate is None:
        return "-"
    margin = "" if estimate.margin is None else f" ±{estimate.margin:{form.lstrip('+')}}"
    return f"{estimate.value:{form}}{margin}"


def users_text(n_users: int, n_eligible: int, kind: str) -> str:
    """Says whether figures come from all users of some kind or from a sample."""
    if n_users < n_eligible:
        return f"a seeded sample of {n_users:,} of the {n_eligible:,} {kind}"
    return f"all {n_users:,} {kind}"


def basis_text(ranking: Ranking) -> str:
    """Whom the figures are about."""
    kind = "test" if ranking.split == "test" else "validation"
    users = users_text(ranking.n_users, ranking.n_eligible_users, f"users with a {kind} like")
    if ranking.split == "test":
        return f"Measured on {users}."
    return (
        f"There is no test like, so these figures are from {users}. "
        "Settings were chosen on those likes, so the figures are optimistic."
    )


def duration_text(seconds: float) -> str:
    """Such as `1 hour` or `2.5 days`."""
    unit = next((unit for unit, size in TIME_UNITS.items() if seconds >= size), "second")
    count = seconds / TIME_UNITS[unit]
    return f"{count:g} {unit}{'s' * (count != 1)}"


def rule_text(ranking: Ranking) -> str:
    """What the strongest rule lists, and whether popularity overtook it on the test rows."""
    meaning = RULE_MEANINGS[ranking.rule].format(duration_text(ranking.half_life_seconds or 0))
    text = f"{part_name(ranking.rule)} lists {meaning}."
    popular = ranking.popularity.measures["ndcg@20"].value
    if popular > ranking.rival.measures["ndcg@20"].value:
        text += (
            " It was the strongest rule on validation, but all-time popularity does better here, "
            f"with an NDCG@20 of {popular:.4f}."
        )
    return text


def headline_text(figures: Figures) -> str:
    """The verdict that counts: that of the replay, where there is one."""
    if (replay := figures.replay) is None:
        return verdict_text(figures.ranking) if figures.ranking else ""
    ours, theirs = replay.whyrec["ndcg@20"], replay.rival["ndcg@20"]
    return f"In a replay, {_verdict(LIVE_TRENDS, ours, theirs, replay.gain['ndcg@20'])}"


def verdict_text(ranking: Ranking) -> str:
    """One sentence on whether whyrec beats the strongest simple rule, with no live events."""
    ours, theirs = (each.measures["ndcg@20"] for each in (ranking.whyrec, ranking.rival))
    return _verdict(ranking.rule, ours, theirs, ranking.gain["ndcg@20"])


def _verdict(rule: str, ours: Estimate, theirs: Estimate, gain: Estimate) -> str:
    name, ratio = f"the {RULE_NAMES[rule]} rule", "it finds no held-out like"
    if theirs.value:
        ratio = f"{ours.value / theirs.value:.2f} times its NDCG@20"
    if gain.margin is None:
        return f"whyrec has too few users to tell whether it beats {name}."
    return {
        1: f"whyrec beats {name}: {ratio}.",
        0: f"whyrec and {name} are within noise of each other.",
        -1: f"whyrec is worse than {name}: {ratio}.",
    }[gain.sign]


def replay_text(replay: Replay) -> str:
    """Says how the replay was measured."""
    period = "test" if replay.split == "test" else "validation"
    text = (
        f"The {period} period was replayed in time order, and lists were made just before "
        f"{replay.n_events:,} events of {replay.n_users:,} users. whyrec and the rule both knew "
        "every earlier event. Live trends lists the most liked items, where likes fade with a "
        "half-life of 1 hour."
    )
    if replay.split == "valid":
        text += " Settings were chosen on this period, so the figures are optimistic."
    if not replay.follows_trends:
        text += " This model does not follow trends."
    return text


def click_text(click: Clicks) -> str:
    """Says which rows the click figures come from, and whether they are only relative."""
    users = users_text(click.all_users.n_users, click.n_eligible_users, "users with test rows")
    text = f"Measured on {users}."
    if click.n_rows_left_out:
        text += (
            f" {click.n_rows_left_out:,} rows are left out: their item is unknown, or the model "
            "has learned from their user and item."
        )
    if click.relative:
        text += (
            " The probabilities are only relative: no real negatives calibrated them, so they "
            "order items but are not click rates."
        )
    return text
