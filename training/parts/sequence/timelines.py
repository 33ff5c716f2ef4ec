"""Users' likes in order of time, and the count of what followed what.

N[j, i] = likes of j ^ -0.5 * likes of i ^ -0.3
          * sum over users who liked i soon after j of  (their likes) ^ -0.3 / (steps from j to i)
"""

import numpy as np
from scipy import sparse

from whyrec.arrays import Ints, offsets_of
from whyrec.score.order import steps_back
from whyrec.score.parts.neighbours import NeighbourTable
from whyrec.training.dataset import Interactions

COUNTED_STEPS, N_SUCCESSORS = 5, 32


class Timelines:
    """Each user's likes in order of time, laid end to end. Ties are in random order.

    users, items, strengths, steps: `[n_likes]`. `steps` counts the same user's later likes.
    n_earlier: `[n_likes]`, how many of the same user's likes are earlier, ties aside.
    first: `[n_likes]`, the position of the same user's first like.
    """

    def __init__(self, rows: Interactions, rng: np.random.Generator) -> None:
        likes = rows[rng.permutation(np.flatnonzero(rows.is_like))]
        steps = steps_back(likes.users, likes.times)
        order = np.lexsort((-steps, likes.users))
        self.users, self.items, self.steps = likes.users[order], likes.items[order], steps[order]
        self.strengths = likes.strengths[order]
        self.first = offsets_of(self.users, 0)[self.users]
        is_new = (np.diff(self.steps, prepend=-1) != 0) | (np.diff(self.users, prepend=-1) != 0)
        self.n_earlier = np.maximum.accumulate(np.arange(len(order)) * is_new) - self.first

    @property
    def targets(self) -> Ints:
        """The positions of the likes that have an earlier like."""
        return np.flatnonzero(self.n_earlier)

    def before(self, targets: Ints, n_steps: int) -> tuple[Ints, Ints, Ints]:
        """The last `n_steps` likes before each target, which must have at least one.

        Returns their positions, the place of each one's target in `targets`, and how many steps
        back from the end of that target's history each one is.
        """
        lengths = np.minimum(self.n_earlier[targets], n_steps)
        owners = np.arange(len(targets)).repeat(lengths)
        latest = (self.first[targets] + self.n_earlier[targets] - 1)[owners]
        positions = latest - (np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners])
        return positions, owners, self.steps[positions] - self.steps[latest]


def successor_scores(timelines: Timelines, n_items: int) -> sparse.csr_array:
    """The matrix N, `[n_items, n_items]`."""
    targets = timelines.targets
    positions, owners, steps = timelines.before(targets, COUNTED_STEPS)
    earlier, later = timelines.items[positions], timelines.items[targets][owners]
    degrees = np.bincount(timelines.items, minlength=n_items) + 2.0
    lengths = np.bincount(timelines.users)[timelines.users[positions]]
    values = degrees[earlier] ** -0.5 * (degrees[later] * lengths) ** -0.3 / (steps + 1)
    return sparse.csr_array((values.astype(np.float32), (earlier, later)), (n_items, n_items))


def successor_table(timelines: Timelines, n_items: int) -> NeighbourTable:
    """The largest entries in each row of N."""
    matrix = successor_scores(timelines, n_items)
    rows = np.arange(n_items).repeat(np.diff(matrix.indptr))
    places = np.arange(len(rows)) - matrix.indptr[rows]
    is_kept = places < N_SUCCESSORS
    best, cells = np.lexsort((-matrix.data, rows))[is_kept], (rows[is_kept], places[is_kept])
    shape = n_items, N_SUCCESSORS
    table = NeighbourTable(np.zeros(shape, np.int32), np.zeros(shape, np.float32))
    table.items[cells], table.scores[cells] = matrix.indices[best], matrix.data[best]
    return table
