"""The part that docs/models.md adds works from training to an explained list."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.bundles import make_artifacts
from tests.support.catalogues import full_sort, indexed, named
from tests.support.graphs import CPU, interactions, inventory
from whyrec.history import History
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.lists.recommender import ListOptions, Recommender
from whyrec.score.breakdown import breakdown
from whyrec.score.parts import TERMS
from whyrec.training.dataset import Holdout
from whyrec.training.fitting.fitted import fit_task
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.learning.trainer import Trainer
from whyrec.training.parts import registry
from whyrec.training.recipes import resolve_settings
from whyrec.training.tensors.task import Task

PAGE = Path(__file__).parents[3] / "docs" / "models.md"
N_USERS, N_ITEMS = 400, 60


def sequel_task():
    """Simulated: each user likes three items in a row, and the last one is held out."""
    users = np.arange(N_USERS).repeat(3)
    steps = np.tile(np.arange(3), N_USERS)
    rows = interactions(users, (users + steps) % N_ITEMS)
    rows = replace(rows, times=steps.astype(float))
    holdout = Holdout(rows[steps < 2], rows[steps == 2])
    return Task(inventory(N_USERS, N_ITEMS), holdout.history, holdout, False, CPU)


def test_the_documented_part_is_weighed_stored_served_and_split(tmp_path, monkeypatch):
    module = {}
    exec("".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), module)
    monkeypatch.setitem(TERMS, "sequels", module["Sequels"])
    monkeypatch.setattr(registry, "PARTS", [*registry.PARTS, module["fit"]])
    settings = resolve_settings(None, None, ["models=none", "blend.neighbours=0"])

    scorer = fit_task(sequel_task(), settings, Trainer(ProcessGroup(CPU), 0)).scorer

    model = scorer.blend, scorer.vectors, scorer.arrays
    items = [f"i{item}" for item in range(N_ITEMS)]
    bundle = indexed(make_artifacts(tmp_path, items, [("u", "i7", "like")], model=model))
    catalogue = Catalogue(bundle).edited({"new": ItemEdit()})
    history, options = History.of([7, N_ITEMS]), ListOptions(k=5)
    ranked = Recommender(catalogue).recommend(history, options)
    assert ranked.items[0] == 8
    assert named(catalogue, ranked) == full_sort(catalogue, history, options)[:5]
    split = breakdown(catalogue.scorer, history, 8)
    assert split.score == pytest.approx(ranked.scores[0], rel=1e-5)
    assert split.by_part["sequels"].tolist() == [split.shares["sequels"], 0]
    assert split.shares["sequels"] > 0
