"""Choosing settings on validation."""

import torch

from tests.support.graphs import CPU, planted_task
from whyrec.training.fitting import choosing
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.learning.trainer import Trainer
from whyrec.training.parts import spectrum
from whyrec.training.recipes import resolve_settings
from whyrec.training.settings import SpectrumSettings


def test_the_fade_depends_on_the_seed_alone_where_no_search_ran_before_it(monkeypatch):
    task, factors = planted_task(timed=True), []

    def recorded(*arguments):
        factors.append(spectrum.factorise(*arguments))
        return factors[-1]

    monkeypatch.setattr(choosing, "factorise", recorded)
    settings = resolve_settings("paper", None, ["blend.time=true"])
    for earlier_state in (1, 2):
        torch.manual_seed(earlier_state)
        choosing.choose(task, settings, Trainer(ProcessGroup(CPU), 0))
    first, second = factors
    assert first.vectors.equal(second.vectors)


def test_a_spectrum_whose_settings_are_all_given_is_not_searched(monkeypatch):
    monkeypatch.delattr(spectrum, "factorise")
    given = SpectrumSettings(**SpectrumSettings(rank=8).model_dump())
    assert spectrum.choose_spectrum(planted_task(), given) == given
