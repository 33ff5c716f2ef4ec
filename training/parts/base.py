"""What training hands to a part of the score, and what the part hands back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from torch import Tensor

from whyrec.arrays import Floats
from whyrec.training.closed_form.fact_regression import FactRidge
from whyrec.training.learning.loop import Curve
from whyrec.training.learning.trainer import Trainer
from whyrec.training.settings import Settings
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.task import Task

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


@dataclass(frozen=True)
class FittedTerm:
    """A term before it is weighed. The blend scores it with its served class, found by name."""

    tables: Sequence[Any]
    """The served class's arrays. Several are weighed one against another, and need `merge`."""
    merge: Callable[[Sequence[Any], Floats], Any] | None = None
    """Joins the tables, with each one's score for an item times `factors: [n_tables, n_items]`.

    The blend fits a popularity exponent only for a term that has this.
    """
    is_preferred: bool = False
    """Give the term as much of the score as validation allows, because it explains well."""


@dataclass(frozen=True)
class Learned:
    """What one part, or all of them together, learned from a task. Every field is by name."""

    blocks: dict[str, BlockVectors] = field(default_factory=dict)
    terms: dict[str, FittedTerm] = field(default_factory=dict)
    popularity: dict[str, Tensor] = field(default_factory=dict)
    """`[n_items]` columns that add to every user's score."""
    arrays: "dict[str, DataclassInstance]" = field(default_factory=dict)
    """Anything else for the bundle to store."""
    curves: dict[str, Curve] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    """What a part wants back when it is fitted again on every row, with no validation."""

    def only(self, names: Collection[str]) -> "Learned":
        """The same, without the blocks and terms that are not named."""
        blocks = {name: block for name, block in self.blocks.items() if name in names}
        terms = {name: term for name, term in self.terms.items() if name in names}
        return replace(self, blocks=blocks, terms=terms)

    def __or__(self, other: "Learned") -> "Learned":
        return Learned(**{name: mine | getattr(other, name) for name, mine in vars(self).items()})


@dataclass(frozen=True)
class FitContext:
    """What a part's `fit` function may use."""

    task: Task
    settings: Settings
    """With every open setting chosen."""
    trainer: Trainer
    ridge: FactRidge
    """Predicts any per-item values from words and facts, for the items that have no feedback."""
    so_far: Learned
    """What the parts before this one in the registry learned."""
    previous: Learned | None
    """When fitting again on every row: what all parts learned the first time."""
