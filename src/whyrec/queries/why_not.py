"""Where an explained item stands in its list, or what keeps it out."""

from typing import Any

from whyrec.history import History
from whyrec.lists.arranging import Arrangement
from whyrec.lists.eligibility import excluded, on_offer
from whyrec.lists.options import ListOptions
from whyrec.queries.snapshot import Snapshot
from whyrec.queries.trend_reasons import word_trends
from whyrec.scenario import Cap
from whyrec.score.formula import DISLIKE
from whyrec.score.ranking import seen_items

FAR_DOWN = 100
"""Past this rank, and off the page, an item's reason says so in place of recommending it."""


def add_standing(
    answer: dict[str, Any], snapshot: Snapshot, history: History, options: ListOptions, item: int
) -> None:
    """Give an explanation its `rank`, `excluded`, `cutoff` and `why_not`, and any trend or boost.

    They describe the list that `options` asks for.
    """
    lists, sentences = snapshot.lists, snapshot.templates.sentences
    arrangement, rules = lists.arranged(history, options), lists.rules(options)
    added = {"trending": snapshot.trending.shares(history)[item], "rules": rules.boosts[item]}
    for name, share in added.items():
        if share:
            answer["shares"][name] = float(share)
            answer["score"] += float(share)
            answer["rest"] += float(share)
    word_trends(snapshot, history, [answer])
    page = arrangement.page()
    answer["cutoff"] = float(page.scores[-1]) if len(page.items) == options.k else None
    rank, cause = None, _cause(snapshot, history, options, arrangement, item)
    if cause is None:
        place = arrangement.place_of(item)
        rank, cause = (None, "cap") if isinstance(place, Cap) else (place, None)
    answer["rank"], answer["excluded"] = rank, "rule" if cause == "cap" else cause
    if item in page.pinned:
        answer["promoted"], answer["reason"] = True, sentences.promoted.format()
    if cause is not None:
        name = _muted_value(snapshot, history, item) if cause == "muted" else ""
        answer["reason"] = answer["why_not"] = getattr(sentences, f"not_{cause}").format(name=name)
    elif rank is not None and rank > options.depth:
        answer["why_not"] = sentences.not_high_enough.format(rank=rank, count=options.depth)
        if rank > FAR_DOWN:
            answer["reason"] = answer["why_not"]


def _muted_value(snapshot: Snapshot, history: History, item: int) -> str:
    having = snapshot.catalogue.fact_filter.having
    return next(fact[1] for fact in history.muted if having((fact,))[item])


def _cause(
    snapshot: Snapshot, history: History, options: ListOptions, arrangement: Arrangement, item: int
) -> str | None:
    catalogue = snapshot.catalogue
    if arrangement.is_eligible[item]:
        return None
    if catalogue.hidden[item]:
        return "hidden"
    if catalogue.unavailable[item]:
        return "unavailable"
    if (history.kinds[history.items == item] == DISLIKE).any():
        return "disliked"
    if item in seen_items(history, catalogue.scorer.blend.repeats or options.include_seen):
        return "seen"
    if history.muted and catalogue.fact_filter.having(history.muted)[item]:
        return "muted"
    if item in excluded(catalogue, options) or not on_offer(catalogue, options)[item]:
        return "filter"
    return "rule"
