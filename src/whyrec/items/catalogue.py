"""The items that can be served: a bundle's, with the live edits laid over them."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Self

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.errors import UnknownItemError
from whyrec.items.added_rows import AddedRows
from whyrec.items.columns import LiveFacts
from whyrec.items.content import Features
from whyrec.items.edits import NO_EDIT, ItemEdit
from whyrec.items.filters import FactFilter, TrainedFacts, entity_of
from whyrec.items.layered import Layered
from whyrec.items.new_items import NewItems
from whyrec.items.spelling import caseless
from whyrec.items.titles import TitleSearch
from whyrec.score.part import AddedItems
from whyrec.score.postings import Postings
from whyrec.search.indices import Indices
from whyrec.storage.bundle import Bundle, read_texts

__all__ = ["Catalogue", "Departed", "ItemEdit"]


@dataclass(frozen=True)
class Departed:
    """The trained items that have left the items file."""

    items: Ints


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
        self.edits: Layered[ItemEdit] = Layered()
        """The edits in force: without the fields that have given way to the items file."""
        self._live_facts = LiveFacts(np.zeros(self.n_trained, bool))
        self._live_titles: dict[int, str] = {}
        self._added_ids: list[str] = []
        self._added_indices: dict[str, int] = {}
        self._rows: AddedRows | None = None
        self._added_facts: Ints = np.zeros((0, 3), np.intp)  # item, relation, tail
        self._added_features, self._word_links = Postings(), Postings()
        self._new_items = cache(partial(NewItems, bundle))  # Later snapshots share it.
        self._title_search = TitleSearch(bundle)
        self._trained_facts = TrainedFacts(bundle)
        self.rules = self._trained_facts.rules
        self._outdated: dict[str, dict[str, int]] = {}
        if bundle.has_part("outdated"):
            self._outdated = dict(read_texts(bundle.folder, "outdated"))
        self._departed: Ints = np.zeros(0, np.intp)
        if bundle.has_part("departed"):
            self._departed = bundle.part("departed", Departed).items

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
        return FactFilter(self._trained_facts, self._live_facts)

    @cached_property
    def unavailable(self) -> Flags:
        """The items that are out of stock, or that have left the items file."""
        return self.fact_filter.unavailable(self._departed)

    @cached_property
    def barred(self) -> Flags:
        """The items that no list may hold: the hidden and the unavailable ones."""
        return self.hidden | self.unavailable

    @cached_property
    def edited_ids(self) -> list[str]:
        """The ids, in order, of the items with any edit in force."""
        return sorted(id_ for id_, edit in self.edits.items() if not edit.is_empty)

    def edit_of(self, index: int) -> ItemEdit:
        """The edit in force for the item at an index."""
        return self.edits.get(self.item_id(index)) or NO_EDIT

    def facts(self, index: int) -> dict[str, list[str]]:
        """The present values of each of an item's relations, private ones included."""
        edit, facts = self.edit_of(index), dict[str, list[str]]()
        trained = self._trained_facts.of_item(index) if index < self.n_trained else ()
        kept = [fact for fact in trained if not edit.overrides(caseless(fact[0]))]
        for relation, tail in dict.fromkeys(kept + edit.pairs()):
            facts.setdefault(self.fact_filter.spelled(relation), []).append(tail)
        return dict(sorted(facts.items()))

    @cached_property
    def tie_order(self) -> Ints:
        """Each item's place among equal scores. Added items go by id, so that replicas agree."""
        by_id = sorted(range(len(self._added_ids)), key=self._added_ids.__getitem__)
        order = np.arange(len(self))
        order[self.n_trained :] = self.n_trained + np.argsort(by_id)
        return order

    def edited(self, edits: Mapping[str, ItemEdit | None]) -> Self:
        """A snapshot in which each of these replaces its item's earlier edit, or None withdraws it.

        Make one snapshot at a time: reading the others meanwhile is safe. The work is in proportion
        to `edits`, but for copies of a few arrays.
        """
        changes: dict[str, ItemEdit | None] = {}
        befores: dict[str, ItemEdit] = {}
        for item_id, edit in edits.items():
            if edit is not None and item_id in self._outdated:
                edit = edit.in_force(self._outdated[item_id])
            if edit is not None and not edit.adds and self.bundle.items.index(item_id) is None:
                edit = None
            if edit != (before := self.edits.get(item_id)):
                changes[item_id], befores[item_id] = edit, before or NO_EDIT
        if not changes:
            return self
        after = copy(self)
        for name in ("fact_filter", "unavailable", "barred", "edited_ids"):
            vars(after).pop(name, None)
        after.edits, after.hidden = self.edits.updated(changes), self.hidden.copy()
        after._apply({id_: (befores[id_], edit or NO_EDIT) for id_, edit in changes.items()})
        return after

    def _apply(self, changes: Mapping[str, tuple[ItemEdit, ItemEdit]]) -> None:
        """Each change is an item's edit before and after."""
        staying, leaving, arriving = [], [], {}
        for item_id, (before, after) in changes.items():
            index = self.index(item_id)
            if index is not None and (index < self.n_trained or self._is_same(before, after)):
                staying.append((index, before, after))
                continue
            if index is not None:
                leaving.append((index, before, ItemEdit(hidden=True)))
            if after.adds:
                arriving[item_id] = after
        self._describe(staying + leaving)
        if leaving or arriving:
            vars(self).pop("tie_order", None)
            gone = {index for index, _, _ in leaving}
            self._added_indices = {
                id_: i for id_, i in self._added_indices.items() if i not in gone
            }
        if arriving:
            self._append(list(arriving), list(arriving.values()))
            self._describe([(self.require(id_), NO_EDIT, edit) for id_, edit in arriving.items()])

    def _is_same(self, before: ItemEdit, after: ItemEdit) -> bool:
        """Whether an added item stays, with nothing changed that its vectors are made from."""
        old, new = ((e.title, e.description, self._public_facts(e)) for e in (before, after))
        return after.adds and old == new

    def _public_facts(self, edit: ItemEdit) -> list[tuple[str, str]]:
        return [fact for fact in edit.pairs() if not self.rules.is_private(fact[0])]

    def _describe(self, changes: list[tuple[int, ItemEdit, ItemEdit]]) -> None:
        """Record items' visibility, titles and facts, given each one's edit before and after."""
        self._live_facts = self._live_facts.updated(changes, len(self))
        titles = {}
        for index, before, after in changes:
            if after.hidden is not None:
                self.hidden[index] = after.hidden
            elif before.hidden is not None:
                self.hidden[index] = index < self.n_trained and self.bundle.hidden[index]
            if after.title != before.title:
                titles[index] = after.title
        if titles:
            merged = (self._live_titles | titles).items()
            self._live_titles = {index: title for index, title in merged if title is not None}

    def _append(self, item_ids: list[str], edits: list[ItemEdit]) -> None:
        new_items = self.new_items
        if self._rows is None:
            centre = new_items.vectors([new_items.features(())])
            self._rows = AddedRows(self.scorer.blend, centre, 0)
        is_newest = self._rows.n_rows == len(self._added_ids)
        if not is_newest or self._rows.n_rows + len(item_ids) > self._rows.capacity:
            self._rows = self._rows.compacted(self._renumber() - self.n_trained, len(item_ids))
        facts = [self.resolve_facts(self._public_facts(edit)) for edit in edits]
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
        self._live_facts = self._live_facts.renumbered(np.append(np.arange(self.n_trained), kept))
        self._live_titles = {moves.get(i, i): title for i, title in self._live_titles.items()}
        return kept
