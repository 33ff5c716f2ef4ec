"""How a manifest's `metrics` name the simple rule that the model was compared with."""

from collections.abc import Mapping

Metrics = Mapping[str, Mapping[str, float]]

POPULARITY, LIVE_TRENDS = "popularity", "live_trends"
RULE_NAMES = {
    POPULARITY: "all-time popularity",
    "recent_popularity": "recent popularity",
    "item_knn": "item-kNN",
    "own_orders": "own orders",
    LIVE_TRENDS: "live trends",
}


def strongest_rule(metrics: Metrics, split: str) -> str:
    """The key in `RULE_NAMES` of the strongest rule that has figures for `valid` or `test`.

    Popularity is always recorded, and another rule only if it was the strongest. Live trends are
    recorded only for a model that follows trends, whose replay is what counts.
    """
    return next((rule for rule in reversed(RULE_NAMES) if f"{split}_{rule}" in metrics), POPULARITY)


def ndcg_beside(metrics: Metrics, split: str, rule: str) -> tuple[float, float] | None:
    """The model's NDCG@20 and a rule's, measured in the same way, or None if one is missing."""
    ours, theirs = f"{split}_replay" if rule == LIVE_TRENDS else split, f"{split}_{rule}"
    if ours not in metrics or theirs not in metrics:
        return None
    return metrics[ours]["ndcg@20"], metrics[theirs]["ndcg@20"]
