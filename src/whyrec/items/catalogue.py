"""The items that can be served: a bundle's, with the live edits laid over them."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Self

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.errors import UnknownItemError
from whyrec.items.added_rows import AddedRows
from whyrec.items.content import Features
from whyrec.items.filters import FactFilter, TrainedFacts, entity_of
from whyrec.items.new_items import NewItems
from whyrec.items.titles import TitleSearch
from whyrec.score.part import AddedItems
from whyrec.score.postings import Postings
from whyrec.search.indices import Indices
from whyrec.storage.bundle import Bundle


@dataclass(frozen=True)
class ItemEdit:
    """What an edit says about one item. A field left at None keeps the bundle's value."""

    title: str | None = None
    facts: Sequence[tuple[str, str]] | None = None
    """(relation, tail) pairs, which replace all of the item's facts."""
    hidden: bool | None = None
    description: str | None = None


def _content(edit: ItemEdit) -> object:
    """All that an added item's vectors are made from."""
    return edit.title, edit.description, edit.facts


class Catalogue:
    """An immutable snapshot. Items added since training take indices after the trained ones.

    An index means something only in the snapshot that gave it. An added item whose content changes
    moves to a new index, and the old one stays behind, hidden, until the rows are next compacted.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.indices = Indices(bundle)
        self.scorer = bundle.scorer
        self.n_trained = self.scorer.n_items
        self.hidden: Flags = bundle.hidden
        self.edits: dict[str, ItemEdit] = {}
        self.live_facts: dict[int, list[tuple[str, str]]] = {}
        self._live_titles: dict[int, str] = {}
        self._added_ids: list[str] = []
        self._added_indices: dict[str, int] = {}
        self._rows: AddedRows | None = None
        self._added_facts: Ints = np.zeros((0, 3), np.intp)  # item, relation, tail
        self._added_features, self._word_links = Postings(), Postings()
        self._new_items = cache(partial(NewItems, bundle))  # Later snapshots share it.
        self._title_search = TitleSearch(bundle)
        self._trained_facts = TrainedFacts(bundle)

    def __len__(self) -> int:
        return len(self.hidden)

    @property
    def n_added(self) -> int:
        return len(self._added_ids)

    @property
    def new_items(self) -> NewItems:
        """What makes an item's vectors from its words and facts. It is loaded on first use."""
        return self._new_items()

    def index(self, item_id: str) -> int | None:
        """An item's index in this snapshot, or None if there is no such item."""
        index = self.bundle.items.index(item_id)
        return self._added_indices.get(item_id) if index is None else index

    def require(self, item_id: str) -> int:
        """An item's index in this snapshot. Raises UnknownItemError if there is none."""
        if (index := self.index(item_id)) is None:
            raise UnknownItemError(f"There is no item {item_id!r} in the catalogue.")
        return index

    def item_id(self, index: int) -> str:
        """The id of the item at an index."""
        if index < self.n_trained:
            return self.bundle.items.ids[index]
        return self._added_ids[index - self.n_trained]

    def title(self, index: int) -> str | None:
        """The current title of the item at an index, if it has one."""
        trained = self.bundle.titles[index] if index < self.n_trained else None
        return self._live_titles.get(index, trained)

    def ids_and_titles(self, indices: list[int]) -> tuple[Iterable[str], Iterable[str | None]]:
        """`item_id` and `title` for many indices at once."""
        if self._added_ids or self._live_titles:
            return map(self.item_id, indices), map(self.title, indices)
        ids, titles = self.bundle.items.ids, self.bundle.titles
        return map(ids.__getitem__, indices), map(titles.__getitem__, indices)

    def search_titles(self, text: str, limit: int = 10) -> list[int]:
        """The visible items with this id, or with all these words in their title, best first."""
        found = self._title_search.matches(text, self._live_titles, self.hidden, limit).tolist()
        if (named := self.index(text)) is not None and not self.hidden[named]:
            found.insert(0, named)
        return list(dict.fromkeys(found))[:limit]

    def resolve_facts(self, facts: Iterable[tuple[str, str]]) -> tuple[tuple[int, int], ...]:
        """(relation, tail) names as (relation index, graph node) pairs.

        A tail is a trained item if its relation links items, and otherwise an entity. A tail that
        training never met gives no pair, and a relation that it never met is -1.
        """
        bundle, found = self.bundle, []
        for relation, tail in facts:
            index = bundle.relations.index(relation)
            index = -1 if index is None else index
            if index in bundle.item_relations and (item := bundle.items.index(tail)) is not None:
                found.append((index, item))
            elif (entity := entity_of(bundle, relation, tail)) is not None:
                found.append((index, self.n_trained + entity))
        return tuple(dict.fromkeys(found))

    def added_upper_bounds(self, vector: Floats) -> Floats:
        """For each added item, a cheap upper bound on its inner product with a user embedding."""
        if self._rows is None:
            return np.zeros(0, np.float32)
        return self._rows.upper_bounds(vector, len(self._added_ids))

    def content_cosines(self, item: int) -> Floats | None:
        """How like an item every item is in words and facts, or None if the model has neither.

        A trained item's content is what training saw.
        """
        content, added = self.new_items.content, self._added_features
        if not (content.has_text and len(content.keys)):
            return None
        own = content.of_item(item) if item < self.n_trained else Features(*added.of_item(item))
        cosines = content.cosines(own, len(self))
        positions, owners = added.under(own.keys)
        np.add.at(cosines, added.items[positions], added.values[positions] * own.values[owners])
        return cosines

    @cached_property
    def fact_filter(self) -> FactFilter:
        return FactFilter(self._trained_facts, self.live_facts, len(self))

    @cached_property
    def tie_order(self) -> Ints:
        """Each item's place among equal scores. Added items go by id, so that replicas agree."""
        by_id = sorted(range(len(self._added_ids)), key=self._added_ids.__getitem__)
        order = np.arange(len(self))
        order[self.n_trained :] = self.n_trained + np.argsort(by_id)
        return order

    def edited(self, edits: Mapping[str, ItemEdit | None]) -> Self:
        """A snapshot in which each of these replaces its item's earlier edit, or None withdraws it.

        Make one snapshot at a time: reading the others meanwhile is safe.
        """
        changes = {id_: edit for id_, edit in edits.items() if edit != self.edits.get(id_)}
        if not changes:
            return self
        after = copy(self)
        for name in ("fact_filter", "tie_order"):
            vars(after).pop(name, None)
        for name in ("hidden", "edits", "live_facts", "_live_titles", "_added_indices"):
            setattr(after, name, getattr(self, name).copy())
        after._apply(changes)
        return after

    def _apply(self, changes: Mapping[str, ItemEdit | None]) -> None:
        arrivals: dict[str, ItemEdit] = {}
        for item_id, edit in changes.items():
            before = self.edits.pop(item_id, None)
            if edit is not None:
                self.edits[item_id] = edit
            if self.bundle.items.index(item_id) is not None:
                continue
            if before is not None and (edit is None or _content(edit) != _content(before)):
                self._describe(self._added_indices.pop(item_id), ItemEdit(hidden=True))
            if edit is not None and item_id not in self._added_indices:
                arrivals[item_id] = edit
        if arrivals:
            self._append(list(arrivals), list(arrivals.values()))
        for item_id, edit in changes.items():
            if (index := self.index(item_id)) is not None:
                self._describe(index, edit or ItemEdit())

    def _describe(self, index: int, edit: ItemEdit) -> None:
        if edit.hidden is None:
            edit = replace(edit, hidden=index < self.n_trained and bool(self.bundle.hidden[index]))
        self.hidden[index] = edit.hidden
        self.live_facts.pop(index, None)
        self._live_titles.pop(index, None)
        if edit.facts is not None:
            self.live_facts[index] = list(edit.facts)
        if edit.title is not None:
            self._live_titles[index] = edit.title

    def _append(self, item_ids: list[str], edits: list[ItemEdit]) -> None:
        new_items = self.new_items
        if self._rows is None:
            centre = new_items.vectors([new_items.features(())])
            self._rows = AddedRows(self.scorer.blend, centre, 0)
        is_newest = self._rows.n_rows == len(self._added_ids)
        if not is_newest or self._rows.n_rows + len(item_ids) > self._rows.capacity:
            self._rows = self._rows.compacted(self._renumber() - self.n_trained, len(item_ids))
        facts = [self.resolve_facts(edit.facts or ()) for edit in edits]
        features = [
            new_items.features([tail for _, tail in own], edit.title, edit.description)
            for own, edit in zip(facts, edits, strict=True)
        ]
        self._rows.append(new_items.vectors(features))
        self._added_features = self._added_features.with_items(len(self), features)
        links = list(map(new_items.word_links, features))
        self._word_links = self._word_links.with_items(len(self), links)
        rows = [(index, *fact) for index, own in enumerate(facts, len(self)) for fact in own]
        self._added_facts = np.vstack([self._added_facts, np.array(rows, np.intp).reshape(-1, 3)])
        self._added_indices |= {id_: index for index, id_ in enumerate(item_ids, len(self))}
        self._added_ids = self._added_ids + item_ids
        self.hidden = np.concatenate([self.hidden, np.zeros(len(item_ids), bool)])
        vectors = self._rows.take(slice(self._rows.n_rows))
        items, relations, tails = self._added_facts.T
        added = AddedItems(len(self), items, relations, tails, self._word_links)
        self.scorer = self.scorer.with_items(vectors, added)

    def _renumber(self) -> Ints:
        """Close the gaps between the added items that are in use, and return their old indices."""
        kept = np.array(list(self._added_indices.values()), np.intp)
        self._added_ids = list(self._added_indices)
        self._added_indices = {id_: i for i, id_ in enumerate(self._added_ids, self.n_trained)}
        self.hidden = np.concatenate([self.hidden[: self.n_trained], self.hidden[kept]])
        facts = self._added_facts[np.isin(self._added_facts[:, 0], kept)]
        facts[:, 0] = self.n_trained + kept.searchsorted(facts[:, 0])
        self._added_facts = facts
        self._added_features = self._added_features.renumbered(kept, self.n_trained)
        self._word_links = self._word_links.renumbered(kept, self.n_trained)
        moves = dict(zip(kept.tolist(), self._added_indices.values(), strict=True))
        self.live_facts = {moves.get(i, i): facts for i, facts in self.live_facts.items()}
        self._live_titles = {moves.get(i, i): title for i, title in self._live_titles.items()}
        return kept
