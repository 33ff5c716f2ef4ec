"""The answers of `/again`, `/together` and `/trending`, in the shape of `/recommend`."""

import numpy as np

from whyrec.explain.placements import again_reason, together_reason
from whyrec.history import History
from whyrec.lists.eligibility import left_out
from whyrec.lists.trending import NO_TREND
from whyrec.queries import requests
from whyrec.queries.answers import Json, Subject, list_answer, word_promotions


def again(subject: Subject, query: requests.ListQuery) -> Json:
    """The subject's own items that they are most likely to want again now."""
    snapshot, history = subject.snapshot, subject.history
    repeats = snapshot.placements.repeats(history)
    ranked = snapshot.lists.of_scores(repeats.scores, query.options, repeats.items, history)
    answer = list_answer(subject, ranked)
    answer["source"] = "personal"
    if not len(ranked.items):
        answer["reason"] = (
            "None of the user's items is left for this page."
            if len(repeats.items)
            else "The user has not bought, viewed or liked anything."
        )
    if query.explain:
        types = dict(zip(history.items.tolist(), history.types.tolist(), strict=True))
        n_times = dict(zip(repeats.items.tolist(), repeats.n_times.tolist(), strict=True))
        for entry, item in zip(answer["items"], ranked.items.tolist(), strict=True):
            entry["reason"] = again_reason(snapshot.templates, types[item], n_times[item])
        word_promotions(snapshot, answer["items"])
    return answer


def together(subject: Subject, query: requests.TogetherQuery) -> Json:
    """What goes in the same basket or session as the query's items, which are never listed.

    Unknown items are ignored, so that one does not fail a whole cart, unless all are unknown.
    """
    snapshot, catalogue = subject.snapshot, subject.snapshot.catalogue
    indices = {item_id: catalogue.index(item_id) for item_id in query.item}
    given = [index for index in indices.values() if index is not None]
    given = given or [catalogue.require(query.item[0])]
    unknown = [item_id for item_id, index in indices.items() if index is None]
    scores = snapshot.placements.together(given)
    ranked = snapshot.lists.of_scores(scores, query.options, reader=subject.history)
    subject = subject._replace(history=History.of(given), unknown=unknown)
    answer = list_answer(subject, ranked)
    if not len(ranked.items):
        answer["reason"] = "No other item is left for this page."
    if query.explain:
        visible = [item for item in given if not catalogue.hidden[item]]
        for entry, item in zip(answer["items"], ranked.items.tolist(), strict=True):
            if (companion := snapshot.placements.companion(visible, item)) is None:
                snapshot.explainer.add_reasons(None, subject.history, [entry])
            else:
                name = catalogue.title(companion) or catalogue.item_id(companion)
                entry["reason"] = together_reason(snapshot.templates, name)
        word_promotions(snapshot, answer["items"])
    return answer


def trending(subject: Subject, query: requests.ListQuery) -> Json:
    """What most people took to lately, then what is popular, less what the subject has met."""
    snapshot, sentences = subject.snapshot, subject.snapshot.templates.sentences
    strengths = snapshot.trending.strengths()
    scores = snapshot.trending.scores(strengths)
    scores[left_out(snapshot.catalogue, subject.history, query.options)] = -np.inf
    ranked = snapshot.lists.of_scores(scores, query.options, reader=subject.history)
    answer = list_answer(subject, ranked)
    answer["source"] = "popular"
    if not len(ranked.items):
        answer["reason"] = "No item is left for this page."
    if query.explain:
        snapshot.explainer.add_reasons(None, History.of(), answer["items"])
        for entry, strength in zip(answer["items"], strengths[ranked.items], strict=True):
            if strength > NO_TREND:
                entry["reason"] = sentences.trending.format()
        word_promotions(snapshot, answer["items"])
    return answer
