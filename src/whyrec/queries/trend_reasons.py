"""The part of an answer that live trends give: their share of a score, and their reason."""

from typing import Any

from whyrec.history import History
from whyrec.queries.snapshot import Snapshot


def word_trends(snapshot: Snapshot, history: History, entries: list[dict[str, Any]]) -> None:
    """An entry's reason says that it is trending, where that is why it is in the list.

    That is so if its trend lifts it by more than the rest of its score sets it apart.
    """
    if not snapshot.trending.is_weighed or not entries:
        return
    shares, scorer = snapshot.trending.shares(history), snapshot.catalogue.scorer
    [usual] = scorer.all_scores([scorer.query(history)])
    leads = usual - usual.mean()
    for entry in entries:
        item = snapshot.catalogue.require(entry["item"])
        if shares[item] > max(leads[item], 0):
            entry["reason"] = snapshot.templates.sentences.trending.format()
            if "path" in entry:
                del entry["path"]
