"""The one place where a model's catalogue, recommender and explainer are put together."""

from functools import cached_property
from typing import Self

from whyrec.explain import Explainer, Templates
from whyrec.items.catalogue import Catalogue
from whyrec.lists.pages import Lists
from whyrec.lists.placements import Placements
from whyrec.lists.recommender import Recommender
from whyrec.live.archive import Position
from whyrec.live.state import State
from whyrec.storage.bundle import Bundle


class Snapshot:
    """One model version with one state of the item edits and deletions.

    It never changes, so a request that uses one snapshot from start to end is consistent.
    """

    def __init__(self, earlier: Catalogue, state: State, templates: Templates) -> None:
        """Apply to `earlier` the edits in `state` that it lacks. `templates` word the reasons."""
        before, edits = earlier.edits, state.edits_for(earlier.bundle)
        changes = {item: edit for item, edit in edits.items() if before.get(item) is not edit}
        self.catalogue = earlier.edited(changes | dict.fromkeys(before.keys() - edits.keys()))
        self.bundle = self.catalogue.bundle
        self.version = self.bundle.version
        self.position = Position.of(self.bundle.manifest)
        self.changed = state.stamp
        self.deleted = state.deleted_users(self.bundle)
        self.recommender = Recommender(self.catalogue)
        self.scenarios = state.scenarios
        self.lists = Lists(self.recommender, state.scenarios)
        self.placements = Placements(self.catalogue)
        self.templates = templates

    @classmethod
    def of(cls, bundle: Bundle, state: State, templates: Templates) -> Self:
        """The first snapshot of a newly opened bundle."""
        return cls(Catalogue(bundle), state, templates)

    def updated(self, state: State) -> Self:
        """A snapshot of the same model with a later state of the edits and deletions."""
        return type(self)(self.catalogue, state, self.templates)

    @cached_property
    def explainer(self) -> Explainer:
        """Built on first use, since a list without reasons does not need the graph."""
        return Explainer(self.catalogue, self.deleted, self.templates)
