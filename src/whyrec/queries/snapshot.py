"""The one place where a model's catalogue, recommender and explainer are put together."""

from functools import cached_property
from typing import Self

from whyrec.explain import Explainer, Templates
from whyrec.items.catalogue import Catalogue
from whyrec.lists.recommender import Recommender
from whyrec.live.archive import Position
from whyrec.live.mirror import Mirror
from whyrec.storage.bundle import Bundle


class Snapshot:
    """One model version with one state of the item edits and deletions.

    It never changes, so a request that uses one snapshot from start to end is consistent.
    """

    def __init__(self, earlier: Catalogue, mirror: Mirror, templates: Templates) -> None:
        """Apply to `earlier` the edits in `mirror` that it lacks. `templates` word the reasons."""
        before = earlier.edits
        changes = {
            item: edit for item, edit in mirror.edits.items() if before.get(item) is not edit
        }
        self.catalogue = earlier.edited(
            changes | dict.fromkeys(before.keys() - mirror.edits.keys())
        )
        self.bundle = self.catalogue.bundle
        self.version = self.bundle.version
        self.position = Position.of(self.bundle.manifest)
        self.changed = mirror.stamp
        self.deleted = mirror.deleted_after(self.position.deleted)
        self.recommender = Recommender(self.catalogue)
        self._templates = templates

    @classmethod
    def of(cls, bundle: Bundle, mirror: Mirror, templates: Templates) -> Self:
        """The first snapshot of a newly opened bundle."""
        return cls(Catalogue(bundle), mirror, templates)

    def updated(self, mirror: Mirror) -> Self:
        """A snapshot of the same model with a later state of the edits and deletions."""
        return type(self)(self.catalogue, mirror, self._templates)

    @cached_property
    def explainer(self) -> Explainer:
        """Built on first use, since a list without reasons does not need the graph."""
        return Explainer(self.catalogue, self.deleted, self._templates)
