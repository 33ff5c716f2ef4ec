"""The one place where a model's catalogue, recommender and explainer are put together."""

from functools import cached_property
from typing import Self

from whyrec.explain import Explainer, Templates
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.lists.pages import Lists
from whyrec.lists.placements import Placements
from whyrec.lists.recommender import Recommender
from whyrec.lists.trending import Trending
from whyrec.live.archive import Position
from whyrec.live.state import State
from whyrec.live.trends import LiveTrends
from whyrec.storage.bundle import Bundle

ARRIVED = ItemEdit()
"""What is known of an item that only feedback names."""


class Snapshot:
    """One model version with one state of the item edits and deletions.

    It never changes, so a request that uses one snapshot from start to end is consistent.
    Only its trends move on, as events are counted.
    """

    def __init__(
        self, earlier: Catalogue, state: State, templates: Templates, trends: LiveTrends
    ) -> None:
        """Apply to `earlier` the edits in `state` that it lacks. `templates` word the reasons."""
        self.trends, self.arrivals = trends, trends.arrivals
        before, edits = earlier.edits, state.edits_for(earlier.bundle)
        edits = {**dict.fromkeys(self.arrivals, ARRIVED), **edits} if self.arrivals else edits
        changes = {item: edit for item, edit in edits.items() if before.get(item) is not edit}
        self.catalogue = earlier.edited(changes | dict.fromkeys(before.keys() - edits.keys()))
        self.bundle = self.catalogue.bundle
        self.version = self.bundle.version
        self.position = Position.of(self.bundle.manifest)
        self.changed = state.stamp
        self.deleted = state.deleted_users(self.bundle)
        self.recommender = Recommender(self.catalogue)
        self.scenarios = state.scenarios
        self.trending = Trending(self.catalogue, trends)
        self.lists = Lists(self.recommender, state.scenarios, self.trending)
        self.placements = Placements(self.catalogue)
        self.templates = templates

    @classmethod
    def of(cls, bundle: Bundle, state: State, templates: Templates) -> Self:
        """The first snapshot of a newly opened bundle."""
        return cls(Catalogue(bundle), state, templates, LiveTrends(bundle))

    def updated(self, state: State) -> Self:
        """A snapshot of the same model with a later state of the edits and deletions."""
        return type(self)(self.catalogue, state, self.templates, self.trends)

    def lacks(self, state: State) -> bool:
        """Whether `updated` would give a snapshot with other edits, deletions or items."""
        return state.stamp != self.changed or self.trends.arrivals is not self.arrivals

    @cached_property
    def explainer(self) -> Explainer:
        """Built on first use, since a list without reasons does not need the graph."""
        return Explainer(self.catalogue, self.deleted, self.templates)
