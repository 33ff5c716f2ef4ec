import numpy as np

from tests.support.catalogues import clustered_bundle
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.items.new_items import FactRegression

FACTS = [
    [("colour", "red"), ("size", "7"), ("again", "7")],
    [("size", "7"), ("size", "never met")],
    [("size", "3"), ("colour", "blue"), ("colour", "red")],
    [],
]


def added_rows(bundle, facts):
    edits = {f"new{n}": ItemEdit(facts=own) for n, own in enumerate(facts)}
    tables = Catalogue(bundle).edited(edits).scorer.tables
    return np.hstack([tables.item_embeddings.added, tables.history.added])


def test_vectors_follow_the_regression_of_format_1_and_do_not_depend_on_the_batch(tmp_path):
    bundle = clustered_bundle(tmp_path, 200, 2)
    regression, graph = bundle.part("fact_regression", FactRegression), bundle.graph
    incidence = np.zeros((graph.n_nodes, graph.n_nodes))
    incidence[graph.heads(), graph.tails] = 1
    trained = incidence[:200] * regression.specificity

    together = added_rows(bundle, FACTS)

    for row, facts in enumerate(FACTS):
        is_named = np.isin(bundle.entities.ids, [tail for _, tail in facts])
        own = np.pad(is_named, (200, 0)) * regression.specificity
        likeness = trained @ own / (np.linalg.norm(own) or 1)
        expected = regression.mean + likeness @ regression.coefficients.astype(float)
        np.testing.assert_allclose(together[row], expected, atol=1e-5)
        np.testing.assert_array_equal(added_rows(bundle, [facts])[0], together[row])
