"""The rival: implicit ALS (Hu, Koren and Volinsky, ICDM 2008), from the `implicit` package."""

from typing import Any

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from whyrec.score.blend import LENGTH_KNOTS, Blend, Block
from whyrec.score.formula import ItemVectors
from whyrec.score.parts.popularity import TypicalItem
from whyrec.score.parts.transductive import UserEmbeddings
from whyrec.score.scoring import Scorer
from whyrec.training.coordinate_search import coordinate_search
from whyrec.training.dataset import Holdout, Interactions
from whyrec.training.evaluation.users import EvaluationUsers, Outcome
from whyrec.training.fitting.assembly import TIE_BREAK
from whyrec.training.tensors.task import Task

START = {"regularization": 30.0, "alpha": 8.0, "factors": 64}
GRID: dict[str, list[float]] = {
    "regularization": [0.1, 1, 3, 10, 30, 100, 300, 1000],
    "alpha": [1, 2, 4, 8, 16, 32, 64, 128],
    "factors": [8, 16, 32, 64, 128, 256, 512],
}
TUNING_USERS = 3000


def tuned_ials(
    task: Task, holdout: Holdout, evaluated: EvaluationUsers, seed: int
) -> tuple[Outcome, dict[str, float]]:
    """How its lists do on `holdout`, and the settings that did best on validation."""
    known, settings = task.inventory, START
    with threadpool_limits(1, "blas"):  # `implicit` has threads of its own
        if (valid := task.valid) is not None:
            valid_users = EvaluationUsers.of(valid, known.n_users, known.hidden).first(TUNING_USERS)

            def quality(values: dict[str, float]) -> float:
                return sum(_evaluate(task, values, valid, valid_users, seed).headline().values())

            settings = coordinate_search(START, GRID, quality, n_rounds=3)
        return _evaluate(task, settings, holdout, evaluated, seed), settings


def _evaluate(
    task: Task, settings: dict[str, float], holdout: Holdout, evaluated: EvaluationUsers, seed: int
) -> Outcome:
    """Users are folded in from the same histories that whyrec gets, and ranked by the same code.
    One with no like gets the popular list."""
    n_users, n_items = task.inventory.n_users, task.inventory.n_items
    likes = _matrix(task.rows, n_users, n_items)
    model = AlternatingLeastSquares(**settings, random_state=seed)
    model.fit(likes, show_progress=False)
    users = evaluated.users[evaluated.users < n_users]
    vectors = np.zeros((n_users, model.factors), np.float32)
    vectors[users] = model.recalculate_user(
        users, _matrix(holdout.history, n_users, n_items)[users]
    )
    ones = np.ones(len(LENGTH_KNOTS))
    blend = Blend(
        blocks=[Block(name="ials", kind="transductive", width=model.factors, weights=[*ones])],
        popularity={"likes": [*ones * TIE_BREAK]},
        repeats=task.repeats,
    )
    popularity = np.log1p(likes.getnnz(axis=0), dtype=np.float32)
    embeddings = np.column_stack([model.item_factors, popularity])
    items = ItemVectors(embeddings, model.item_factors, np.ones((n_items, 1), np.float32))
    arrays = {"transductive": UserEmbeddings(vectors), "popularity": TypicalItem(np.zeros(1))}
    return evaluated.evaluate(Scorer(blend, items, arrays))


def _matrix(rows: Interactions, n_users: int, n_items: int) -> Any:
    likes = rows[rows.is_like]
    entries = (likes.strengths.astype(np.float32), (likes.users, likes.items))
    return sparse.csr_matrix(entries, shape=(n_users, n_items))
