"""Which items a request may be given."""

import numpy as np

from whyrec.arrays import Flags, Ints
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.lists.options import ListOptions
from whyrec.score.ranking import Ranked, seen_items


def excluded(catalogue: Catalogue, options: ListOptions) -> Ints:
    """The indices of the items that `options` excludes by id. Unknown ids are ignored."""
    indices = map(catalogue.index, options.exclude)
    return np.array([index for index in indices if index is not None], np.intp)


def left_out(catalogue: Catalogue, history: History, options: ListOptions) -> Ints:
    """The items that are seen or excluded."""
    seen = seen_items(history, catalogue.scorer.blend.repeats or options.include_seen)
    return np.concatenate([seen, excluded(catalogue, options)]) if options.exclude else seen


def on_offer(catalogue: Catalogue, options: ListOptions) -> Flags:
    """A new array that flags the visible and available items which pass the filters."""
    if options.filters:
        return catalogue.fact_filter.passing(options.filters) > catalogue.barred
    return ~catalogue.barred


def filtered(catalogue: Catalogue, ranked: Ranked, options: ListOptions) -> Ranked:
    """The items of `ranked` that pass the filters, in the same order."""
    if not options.filters:
        return ranked
    is_kept = catalogue.fact_filter.passing(options.filters)[ranked.items]
    return Ranked(ranked.items[is_kept], ranked.scores[is_kept])


def why_empty(catalogue: Catalogue, history: History, options: ListOptions) -> str:
    """A sentence that says why the list for this history and these options has no item."""
    if catalogue.hidden.all():
        return "Every item is hidden."
    if catalogue.barred.all():
        return "Every item is hidden or unavailable."
    if not (is_eligible := on_offer(catalogue, options)).any():
        passing = catalogue.fact_filter.passing
        unmatched = [text for text in options.filters if not passing((text,)).any()]
        if not unmatched and passing(options.filters).any():
            return "Every item that matches the filters is hidden or unavailable."
        return f"No item matches {' or '.join(map(repr, unmatched)) or 'the filters'}."
    is_eligible[left_out(catalogue, history, options)] = False
    if n_eligible := np.count_nonzero(is_eligible):
        return f"The offset is past the end of the list, which has a length of {n_eligible:,}."
    items = "item that matches the filters" if options.filters else "item"
    return f"Every {items} has been seen{' or excluded' if options.exclude else ''}."
