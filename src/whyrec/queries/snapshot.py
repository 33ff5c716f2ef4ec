"""The one place where a model's catalogue, recommender and explainer are put together."""

from functools import cached_property
from typing import Self

from whyrec.explain import Explainer, Templates
from whyrec.items.catalogue import Catalogue
from whyrec.items.edits import NO_EDIT
from whyrec.lists.pages import Lists
from whyrec.lists.placements import Placements
from whyrec.lists.recommender import Recommender
from whyrec.lists.trending import Trending
from whyrec.live.archive import Position
from whyrec.live.state import State
from whyrec.live.trends import LiveTrends
from whyrec.storage.bundle import Bundle


class Snapshot:
    """One model version with one state of the item edits and deletions.

    It never changes, so a request that uses one snapshot from start to end is consistent.
    Only its trends move on, as events are counted.
    """

    def __init__(
        self, earlier: Self | Bundle, state: State, templates: Templates, trends: LiveTrends
    ) -> None:
        """Apply to `earlier` the edits in `state` that it lacks. `templates` word the reasons."""
        self.trends = trends
        self._state: State = state
        self.arrivals: frozenset[str] = trends.arrivals
        if isinstance(earlier, Bundle):
            catalogue, since, arrived = Catalogue(earlier), None, self.arrivals
        else:
            catalogue, since = earlier.catalogue, earlier._state
            is_same = self.arrivals is earlier.arrivals
            arrived = frozenset() if is_same else self.arrivals - earlier.arrivals
        edits = state.edits_for(catalogue.bundle, since)
        # An item that only feedback names is in the catalogue, whatever its edits.
        for item in sorted(arrived | self.arrivals.intersection(edits)):
            edits[item] = (state.edits.get(item) or NO_EDIT)._replace(adds=True)
        self.catalogue: Catalogue = catalogue.edited(edits)
        self.bundle = self.catalogue.bundle
        self.version = self.bundle.version
        self.position = Position.of(self.bundle.manifest)
        self.changed, self.n_patches = state.stamp, state.n_patches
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
        return cls(bundle, state, templates, LiveTrends(bundle))

    def updated(self, state: State) -> Self:
        """A snapshot of the same model with a later state of the edits and deletions."""
        return type(self)(self, state, self.templates, self.trends)

    def lacks(self, state: State) -> bool:
        """Whether `updated` would give a snapshot with other edits, deletions or items."""
        return state.stamp != self.changed or self.trends.arrivals is not self.arrivals

    @cached_property
    def explainer(self) -> Explainer:
        """Built on first use, since a list without reasons does not need the graph."""
        return Explainer(self.catalogue, self.deleted, self.templates)
