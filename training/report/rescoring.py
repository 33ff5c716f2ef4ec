"""Evaluating a published bundle: on a test file, or by the figures stored before its refit."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self

import numpy as np

from whyrec.arrays import Ints
from whyrec.errors import DataError
from whyrec.lists.click import click_probabilities, is_relative
from whyrec.live.merge import event_log
from whyrec.storage.bundle import Bundle
from whyrec.training.data.loaded import Dataset
from whyrec.training.data.split import history_for_test
from whyrec.training.dataset import Holdout, Interactions, among
from whyrec.training.evaluation.rules import Rule, SimpleRules
from whyrec.training.evaluation.users import EvaluationUsers
from whyrec.training.report.figures import Figures, read_figures
from whyrec.training.report.measuring import Meter, Trial, click_figures
from whyrec.vocabulary import Vocabulary

LEAST_OVERLAP = 0.9
"""Live feedback and deletions since training explain small differences, but not larger ones."""
SCORED = "Scored now, on the test file."
STORED = (
    "There is no test file, so these are the figures that training stored, from before any refit "
    "on the held-out rows."
)


@dataclass(frozen=True)
class Match:
    """Data that a bundle was trained on, in the bundle's own numbering."""

    bundle: Bundle
    learned: Interactions
    test: Holdout | None
    sampled_negatives: bool
    notes: list[str]

    @classmethod
    def of(cls, bundle: Bundle, dataset: Dataset, sampled_negatives: bool) -> Self:
        """Raises DataError for other data. Test rows that the bundle has learned are dropped."""
        learned = _learned_rows(bundle)
        given = dataset.rows[dataset.rows.is_like] if sampled_negatives else dataset.rows
        given = _renumbered(given, dataset, bundle)
        codes, given_codes = learned.pairs, given.pairs
        order = np.argsort(given_codes)
        twins = order.take(given_codes[order].searchsorted(codes), mode="clip")
        is_shared = (
            (given_codes[twins] == codes)
            & (given.kinds[twins] == learned.kinds)
            & (given.strengths[twins] == learned.strengths)
            & ~(given.times[twins] < learned.times)
        )
        n_shared, n_most = int(is_shared.sum()), max(len(learned), len(given))
        counts = (
            f"the model learned from {len(learned):,} rows, this data has {len(given):,} to learn "
            f"from, and {n_shared:,} are in both"
        )
        if n_shared < LEAST_OVERLAP * n_most:
            raise DataError(
                f"Model {bundle.version} was not trained on this data: {counts}. "
                "Give the data that it was trained on, or train on this data first."
            )
        notes = [f"Warning: the data has changed since training: {counts}."] * (n_shared < n_most)
        if dataset.test is None:
            return cls(bundle, learned, None, sampled_negatives, notes)
        test = _renumbered(dataset.test, dataset, bundle)
        is_leaked = among(test.pairs, np.sort(codes[~is_shared]))
        # An id that only the test file has comes without its name, so it could be any of the
        # bundle's that the other files lack.
        known = dataset.inventory
        for indices, ids, vocabulary in (
            (dataset.test.users, known.user_ids, bundle.users),
            (dataset.test.items, known.item_ids, bundle.items),
        ):
            if not set(vocabulary.ids) <= set(ids):
                is_leaked |= indices >= len(ids)
        if n_leaked := is_leaked.sum():
            notes.append(f"{n_leaked:,} test rows are left out: the model may have learned them.")
        history = learned
        if dataset.valid is not None:
            valid = _renumbered(dataset.valid, dataset, bundle)
            valid = valid[(valid.items < len(bundle.items)) & (valid.is_like >= sampled_negatives)]
            history = history_for_test(learned, valid)
        return cls(bundle, learned, Holdout(history, test[~is_leaked]), sampled_negatives, notes)


def ranking_figures(match: Match) -> Figures:
    """The bundle's figures on the test file, or the stored ones if there is no such file."""
    bundle, stored = match.bundle, read_figures(match.bundle.folder)
    if match.test is None:
        if stored.ranking is None:
            raise DataError(
                "The data was too small to hold any out, so the model has learned from every row "
                "and there is nothing to evaluate it on. Add a test file, or more data."
            )
        return stored.model_copy(update={"notes": [STORED, *match.notes]})
    if not match.test.targets.is_like.any():
        raise DataError(" ".join(["The test file has no like to find.", *match.notes]))
    users = EvaluationUsers.of(match.test, len(bundle.users), bundle.hidden)
    repeats = bundle.manifest.blend.repeats
    log = event_log(bundle).events(0, len(bundle.histories)) if repeats else None
    rules = SimpleRules(match.learned, log, len(bundle.items), repeats)
    rule = Rule(stored.ranking.rule, stored.ranking.half_life_seconds) if stored.ranking else Rule()
    meter = Meter(bundle.items.ids, bundle.titles, bundle.hidden, match.sampled_negatives)
    ranking = meter.ranking("test", Trial.of(users, len(users), bundle.scorer, rules, rule))
    # Equal figures for the popular list show that this is the test file that training saw.
    is_same = stored.ranking is not None and stored.ranking.popularity == ranking.popularity
    notes = [SCORED, *match.notes]
    kept = stored if is_same else Figures(model=bundle.version, notes=[], curves=stored.curves)
    return kept.model_copy(update={"notes": notes, "ranking": ranking})


def click_prediction_figures(match: Match) -> Figures:
    """As `ranking_figures`, for click probabilities. Raises DataError if there are none."""
    bundle = match.bundle
    if match.test is None:
        stored = read_figures(bundle.folder)
        click, notes = stored.click, [STORED, *match.notes]
    else:
        notes = [SCORED, *match.notes]
        click = click_figures(
            partial(click_probabilities, bundle, bundle.scorer),
            match.test,
            bundle.scorer,
            len(bundle.users),
            relative=is_relative(bundle),
        )
    if click is None:
        raise DataError(
            "This data gives no click figures: they need test rows that the model has not learned "
            "from, some liked and some not."
        )
    return Figures(model=bundle.version, notes=notes, click=click)


def _learned_rows(bundle: Bundle) -> Interactions:
    histories = bundle.histories
    users = np.repeat(np.arange(len(histories), dtype=np.int32), np.diff(histories.offsets))
    return Interactions(users, *(getattr(histories, f.name) for f in fields(Interactions)[1:]))


def _renumbered(rows: Interactions, dataset: Dataset, bundle: Bundle) -> Interactions:
    return replace(
        rows,
        users=_indices(rows.users, dataset.inventory.user_ids, bundle.users),
        items=_indices(rows.items, dataset.inventory.item_ids, bundle.items),
    )


def _indices(indices: Ints, ids: list[str], vocabulary: Vocabulary) -> Ints:
    """An id that the vocabulary lacks gets an index past its end."""
    table = len(vocabulary) + np.arange(max(len(ids), int(indices.max(initial=0)) + 1))
    for position, id_ in enumerate(ids):
        if (index := vocabulary.index(id_)) is not None:
            table[position] = index
    return table[indices].astype(np.int32)
