"""Reading the bundles of whyrec 0.1.0 and 0.2.0, which have format 1. Their files are not changed.

Format 1 kept the arrays of every part under `vectors`, and named one term only, `neighbours`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyrec.score.blend import Blend
from whyrec.score.formula import ItemVectors
from whyrec.score.parts.neighbours import NeighbourTable
from whyrec.score.parts.popularity import TypicalItem
from whyrec.score.parts.transductive import UserEmbeddings
from whyrec.score.scoring import Scorer, part_names


def upgraded_blend(blend: dict[str, Any]) -> dict[str, Any]:
    """A format 1 manifest's `blend`, as format 2 writes it."""
    blocks = [
        {key: block[key] for key in ("name", "width", "weights")}
        | {"kind": "transductive" if block["stored"] else "history"}
        for block in blend["blocks"]
    ]
    weights = blend["neighbours"]
    terms = {} if weights is None else {"neighbours": {"weights": weights}}
    kept = {key: value for key, value in blend.items() if key != "neighbours"}
    return kept | {"blocks": blocks, "terms": terms}


def open_scorer(blend: Blend, load: Callable[[str], NDArray[Any]]) -> Scorer:
    """The score of a format 1 bundle. `load` gives the array in a file, by the file's stem."""
    embeddings, scales = load("vectors.keys"), load("vectors.tried_scales")
    vectors = ItemVectors(embeddings, load("vectors.history"), scales[:, :-1].copy())
    n_likes = np.diff(load("likers.offsets"))
    arrays: dict[str, Any] = {
        "popularity": TypicalItem.of(embeddings[:, blend.blocks_width :], n_likes)
    }
    if "transductive" in part_names(blend):
        arrays["transductive"] = UserEmbeddings(load("vectors.stored_users"))
    if (weights := blend.terms.get("neighbours")) is not None:
        table = NeighbourTable(load("vectors.neighbour_items"), load("vectors.neighbour_scores"))
        arrays["neighbours"] = table
        # The last column of the scales held this term's weight for a tried item, in every row.
        weights = weights.model_copy(update={"tried": float(scales[0, -1])})
        blend = blend.model_copy(update={"terms": {"neighbours": weights}})
    return Scorer(blend, vectors, arrays)
