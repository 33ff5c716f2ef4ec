"""Loads the parts of a snapshot ahead of time, so that no request waits for them."""

from mmap import PAGESIZE

from whyrec.history import History
from whyrec.items.catalogue import ItemEdit
from whyrec.queries import answers, requests
from whyrec.queries.snapshot import Snapshot


def warmed(snapshot: Snapshot) -> Snapshot:
    """Load what each new state of the catalogue needs, and return the same snapshot."""
    snapshot.recommender.warm_up()
    _ = snapshot.explainer
    return snapshot


def tried_out(snapshot: Snapshot) -> Snapshot:
    """Use every part of a new model once. A broken one raises here, before it takes traffic."""
    catalogue = warmed(snapshot).catalogue
    catalogue.edited({"\0": ItemEdit(facts=[("", "")])})  # No real id holds a NUL.
    snapshot.explainer.warm_up()
    catalogue.search_titles("", 1)
    subject = answers.Subject(snapshot, None, History.of([0]), [])
    answers.rank(subject, requests.Candidates(items=(catalogue.item_id(catalogue.n_trained - 1),)))
    vectors = snapshot.bundle.scorer.vectors
    for table in (vectors.item_embeddings, vectors.history):
        table.ravel()[:: PAGESIZE // table.itemsize].max()  # Maps every page.
    return snapshot
