"""One model with one state of the edits and deletions. A request uses one from start to end."""

from mmap import PAGESIZE

import numpy as np

from whyrec.explain import Explainer, Templates
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.items.new_items import vectors_from_facts
from whyrec.lists.click import click_probabilities
from whyrec.lists.recommender import Recommender
from whyrec.live.archive import Position
from whyrec.live.mirror import Mirror
from whyrec.storage.bundle import Bundle


class Snapshot:
    """Making one is slow work, for a thread."""

    def __init__(self, earlier: Catalogue, mirror: Mirror, templates: Templates) -> None:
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
        self.recommender.warm_up()
        self.explainer = Explainer(self.catalogue, self.deleted, templates)

    @classmethod
    def first(cls, bundle: Bundle, mirror: Mirror, templates: Templates) -> "Snapshot":
        """Use every part of a new model once, so no request waits for it or finds it broken."""
        snapshot = cls(Catalogue(bundle), mirror, templates)
        history, last = History.of([0]), snapshot.catalogue.n_trained - 1
        vectors_from_facts(bundle, [[("", "")]])
        snapshot.explainer.warm_up()
        snapshot.catalogue.search_titles("", 1)
        click_probabilities(bundle, snapshot.catalogue.scorer, history, np.array([last]))
        vectors = bundle.scorer.vectors
        for table in (vectors.item_embeddings, vectors.history):
            table.ravel()[:: PAGESIZE // table.itemsize].max()  # Maps every page.
        return snapshot
