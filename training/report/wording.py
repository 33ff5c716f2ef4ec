"""The sentences and numbers that the page and the terminal share."""

from whyrec.training.report.figures import Clicks, Estimate, Ranking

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
    "popularity": "Popularity",
}


def part_name(name: str) -> str:
    """How the report writes the name of a part of the score."""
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


def verdict_text(ranking: Ranking) -> str:
    """One sentence on whether whyrec beats the popular list."""
    gain = ranking.gain["ndcg@20"]
    ours, popular = (q.measures["ndcg@20"].value for q in (ranking.whyrec, ranking.popularity))
    ratio = f"{ours / popular:.2f} times its NDCG@20" if popular else "it finds no held-out like"
    if gain.margin is None:
        return "There are too few users to tell whether whyrec beats the popular list."
    return {
        1: f"whyrec beats the popular list: {ratio}.",
        0: "whyrec and the popular list are within noise of each other.",
        -1: f"whyrec is worse than the popular list: {ratio}.",
    }[gain.sign]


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
